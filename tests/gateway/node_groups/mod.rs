//! Node groups: one suite that runs unchanged on every provider, and beside it what is particular
//! to AWS.

/// Makes three tests of each function that takes a provider.
macro_rules! on_every_provider {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use fleetgate::sim::Provider;

            #[tokio::test]
            async fn aws() {
                super::$test(Provider::Aws).await;
            }

            #[tokio::test]
            async fn tencent() {
                super::$test(Provider::Tencent).await;
            }

            #[tokio::test]
            async fn oci() {
                super::$test(Provider::Oci).await;
            }
        }
    )+};
}

mod abandoned_listings;
mod autoscaler;
mod aws;
mod changed_instances;
mod client_groups;
mod crashes;
mod database;
pub mod fixture;
mod foreign_nodes;
mod guards;
mod keys;
mod lag;
mod last_check;
mod launch_errors;
mod lifecycle;
mod lost_replies;
mod membership;
mod reads;
mod refused_readers;
mod reloads;
mod removals;
mod resizes;
mod soak;
mod stored_templates;
mod template_content;
mod templates;
mod weights;
