//! Capacity blocks offer no slot that EC2 would refuse, or take back at once.

use chrono::TimeDelta;

use super::*;

/// A gateway, and a block of ten that ends in 65 minutes.
async fn block(instance_type: &str, launch_status: Option<&str>) -> TestApp {
    let setup = setup(10, 10, QUIET).await;
    setup.sim.ec2().update_reservation(ID, |spec| {
        spec.reservation_type = Some("capacity-block".into());
        spec.instance_type = instance_type.into();
        spec.launch_status = launch_status.map(str::to_owned);
        spec.end_date = Some(setup.clock.now() + TimeDelta::minutes(65));
    });
    setup.start().await
}

#[tokio::test]
async fn a_block_of_ultraservers_has_nothing_in_its_last_hour() {
    for (instance_type, launch_status, slots) in [
        ("p6e-gb200.36xlarge", None, 0),
        ("trn2u.48xlarge", None, 0),
        ("future.48xlarge", Some("launchable"), 0),
        ("p6-b200.48xlarge", None, 10),
        ("trn2.48xlarge", None, 10),
    ] {
        let app = block(instance_type, launch_status).await;
        assert_eq!(available(&app).await, 10, "{instance_type}");
        app.advance(15 * 60);
        let late = app.get(PATH).await.ok();
        assert_eq!((&late["available"], &late["expiring"]), (&json!(slots), &json!(slots == 0)), "{instance_type}");
        assert_eq!(claim(&app, 1, 60).await.status, if slots == 0 { 409 } else { 201 }, "{instance_type}");
    }
}

#[tokio::test]
async fn only_a_launch_status_of_launchable_leaves_slots() {
    for status in ["unlaunchable", "added-later"] {
        let app = block("p6e-gb200.36xlarge", Some(status)).await;
        let shown = app.get(PATH).await.ok();
        assert_eq!((&shown["available"], &shown["cloud_available"]), (&json!(0), &json!(10)));
        assert_eq!(shown["launch_status"], status);
        assert!(app.get("/reservations").await.text.contains(status));

        let app = app.restart().await;
        assert!(claim(&app, 1, 60).await.problem(409, "insufficient-capacity").contains(status));
        app.sim.ec2().update_reservation(ID, |spec| spec.launch_status = Some("launchable".into()));
        assert_eq!((sync(&app).await, app.sim.calls(DESCRIBE)), (json!(10), 2));
    }
}
