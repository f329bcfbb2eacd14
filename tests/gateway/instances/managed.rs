//! Instances that another service manages, such as the nodes of EKS Auto Mode: found by id, and listed on request.

use super::*;
use crate::harness::Setup;

fn auto_mode_node() -> InstanceSpec {
    InstanceSpec { managed_by: Some("eks.amazonaws.com".into()), ..Default::default() }.tag("team", "web")
}

#[tokio::test]
async fn a_managed_node_is_found_beside_a_malformed_and_an_unknown_id() {
    let app = TestApp::start("").await;
    let node = app.sim.ec2().launch(auto_mode_node());
    app.sim.ec2().configure(|ec2| ec2.malformed_ids = [unknown_id(1)].into());
    let found = search(&app, &[node.clone(), unknown_id(1), unknown_id(2)]).await.ok();
    assert_eq!((ids_of(&found), app.sim.calls(DESCRIBE)), (vec![node], 3));
}

#[tokio::test]
async fn listings_show_a_managed_node_exactly_when_ec2_would() {
    for (settings, visible) in
        [("", false), ("", true), ("inventory = \"1000s\"", false), ("inventory = \"1000s\"", true)]
    {
        let setup = Setup::new().await.aws(settings);
        setup.sim.ec2().configure(|ec2| ec2.managed_instances_visible = visible);
        let plain = setup.sim.ec2().launch(InstanceSpec::default().tag("team", "web"));
        let node = setup.sim.ec2().launch(auto_mode_node());
        let app = setup.start().await;
        let both = sorted(vec![plain.clone(), node.clone()]);
        let by_default = if visible { both.clone() } else { vec![plain] };
        app.get(format!("instances/{node}")).await.ok();

        for (name, value) in [("tag:team", "web"), ("instance-id", &both.join(",")), ("tenancy", "default")] {
            let values: String =
                (1..).zip(value.split(',')).map(|(n, it)| format!("&Filter.1.Value.{n}={it}")).collect();
            for (include, expected) in [(false, &by_default), (true, &both)] {
                let context = format!("{name} with {include}, {visible} and {settings:?}");
                let query = format!("instances?filter={name}={value}&include_managed={include}");
                assert_eq!(&ids_of(&app.get(query).await.ok()), expected, "{context}");
                let form = format!("Filter.1.Name={name}{values}&IncludeManagedResources={include}");
                assert_eq!(&ids_over_ec2(&app, &form).await, expected, "{context}");
            }
        }
        assert_eq!(ids_of(&app.get("instances").await.ok()), by_default);
        assert_eq!(ids_of(&app.post("instances/search", json!({ "include_managed": true })).await.ok()), both);

        // A listing that hides the node proves nothing about it.
        app.sim.reset_calls();
        app.get("instances?filter=tag:team=web").no_cache().await.ok();
        app.get(format!("instances/{node}")).await.ok();
        assert_eq!(app.sim.calls(DESCRIBE), 1);
        assert!(app.get(format!("/instances?q={node}")).await.text.contains("m5.large"));
    }
}

#[tokio::test]
async fn one_crawl_answers_listings_with_and_without_managed_nodes() {
    let setup = Setup::new().await.aws("inventory = \"1000s\"");
    let node = setup.sim.ec2().launch(auto_mode_node());
    let app = setup.start().await;
    await_inventory(&app).await;
    assert_eq!(ids_over_ec2(&app, "").await, [""; 0]);
    assert_eq!(ids_over_ec2(&app, "IncludeManagedResources=true").await, [node]);
    assert_eq!(app.sim.calls(DESCRIBE), 0);
    assert!(app.get("instances?include_managed=yes").await.problem(400, "invalid-request").contains("`true`"));
}
