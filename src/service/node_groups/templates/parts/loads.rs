//! The call that brings each kind of part.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{MachineKey, Part, Parts, no_instance_type};
use crate::clock::Moment;
use crate::cloud::CloudError;
use crate::flow::budget::Priority;
use crate::flow::cache::Observed;
use crate::model::node_group::{Launch, LaunchDetails, Machine};

/// Makes no call unless a cache starts it.
pub type Load<V> = Box<dyn FnOnce(Moment) -> BoxFuture<'static, Result<Observed<Part<V>>, CloudError>> + Send>;

impl Parts {
    pub(super) fn load_launch(&self, launch: &Launch, priority: Priority) -> Load<LaunchDetails> {
        let provider = self.context.provider.clone();
        let launches = [launch.clone()];
        load(
            async move { provider.launch_details(&launches, priority.into()).await.pop().ok_or_else(no_instance_type)? },
        )
    }

    pub(super) fn load_machine(&self, key: &MachineKey, priority: Priority) -> Load<Machine> {
        let provider = self.context.provider.clone();
        let (name, scope) = key.clone();
        load(async move { provider.machine(&name, scope.as_deref(), priority.into()).await })
    }

    pub(super) fn load_subnet_zone(&self, subnet: &str, priority: Priority) -> Load<String> {
        let provider = self.context.provider.clone();
        let subnet = subnet.to_owned();
        load(async move { provider.subnet_zone(&subnet, priority.into()).await })
    }

    pub(super) fn load_zone_label(&self, zone: &str, priority: Priority) -> Load<String> {
        let provider = self.context.provider.clone();
        let zone = zone.to_owned();
        load(async move { provider.zone_label(&zone, priority.into()).await })
    }
}

fn load<V: Send + 'static>(call: impl Future<Output = Result<V, CloudError>> + Send + 'static) -> Load<V> {
    Box::new(move |at| call.map(move |result| result.map(|value| Observed { value: Part(value), at })).boxed())
}
