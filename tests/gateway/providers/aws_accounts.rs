//! A rewritten AWS profile never moves a running gateway to another account.

use super::aws_home::keys;
use super::save;
use crate::harness::{Setup, eventually};
use crate::instances::DESCRIBE;

const LOOKUP: &str = "GetCallerIdentity";

#[tokio::test]
async fn keys_of_another_account_are_refused_until_the_profile_is_changed_back() {
    let save_keys = |setup: &Setup, id: &str| save(setup, "credentials", format!("[prod]\n{}", keys(id)));
    let mut setup = Setup::new().await.aws("profile = \"prod\"\nrefresh = \"24h\"");
    save_keys(&setup, "FAKE-FIRST");
    let file = setup.folder.path().join("credentials");
    setup.variables.push(("AWS_SHARED_CREDENTIALS_FILE".into(), file.display().to_string()));
    let app = setup.start().await;
    let read_with = async |id: &str| {
        save_keys(&app.setup, id);
        app.advance(1);
        app.get("instances").no_cache().await
    };

    // The start learns the account in the background. New keys are looked up only once it has.
    let mut rotations = 0;
    let rotate = async || {
        rotations += 1;
        read_with(&format!("FAKE-{rotations}")).await.ok();
        app.sim.calls(LOOKUP)
    };
    eventually(rotate, |lookups| *lookups >= 2).await;

    app.sim.set_account("555555555555");
    app.sim.reset_calls();
    for _ in 0..3 {
        let detail = read_with("FAKE-OTHER").await.problem(502, "cloud-denied");
        assert!(detail.contains("now leads to account \"555555555555\", not \"123456789012\""), "{detail}");
    }
    assert_eq!([app.sim.calls(LOOKUP), app.sim.calls(DESCRIBE)], [1, 0]);
    read_with(&format!("FAKE-{rotations}")).await.ok();
}
