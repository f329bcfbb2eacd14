//! Events about instances, and what they cost in calls.

use std::time::Duration;

use super::*;
use crate::instances::until_saved;

/// The ids that each call named.
fn ids_asked(app: &TestApp) -> Vec<Vec<String>> {
    let log = app.sim.log(DESCRIBE);
    log.iter().map(|call| sorted(call.params.list("InstanceId").into_iter().map(str::to_owned).collect())).collect()
}

#[tokio::test]
async fn an_announced_change_costs_one_call_now_and_one_after_the_lag_window() {
    let (app, ids) = fleet(3).await;
    for stopped in 1..=2 {
        stop(&app, &ids[stopped - 1]);
        send(&app, [state_change(&ids[stopped - 1], "stopped")]);
        until_listed(&app, STOPPED, &ids[..stopped]).await;
    }
    // The first had shown its change, so the second round left it out.
    assert_eq!(ids_asked(&app), [&ids[..1], &ids[1..2]]);
    app.advance(LAG_WINDOW);
    until_calls(&app, DESCRIBE, 3).await;
    assert_eq!(ids_asked(&app)[2..], [&ids[..2]]);
}

#[tokio::test]
async fn a_cached_listing_follows_a_tag_that_ec2_shows_late_without_an_inventory() {
    const WEB: &str = "instances?filter=tag:team=web";
    let app = with_queue("").await.start().await;
    let ids = [app.sim.ec2().launch(InstanceSpec::default())];
    until_listed(&app, WEB, &[]).await;
    app.sim.reset_calls();

    let mut tagged = event("aws.tag", "Tag Change on Resource", json!({ "service": "ec2" }));
    tagged["resources"] = json!([format!("arn:aws:ec2:us-east-1:123456789012:instance/{}", ids[0])]);
    send(&app, [json!({ "Type": "Notification", "Message": tagged.to_string() })]);
    until_calls(&app, DESCRIBE, 2).await;
    app.sim.ec2().update(&ids[0], |spec| drop(spec.tags.insert("team".into(), "web".into())));
    until_listed(&app, WEB, &ids).await;
    assert!(ids_asked(&app).iter().all(|asked| *asked == ids));
}

#[tokio::test]
async fn a_restart_does_not_forget_a_change_that_ec2_has_yet_to_show() {
    let (app, ids) = fleet(2).await;
    until_saved(&app).await;
    send(&app, [state_change(&ids[0], "stopped")]);
    until_drained(&app).await;
    until_calls(&app, DESCRIBE, 1).await;
    until_listed(&app, STOPPED, &[]).await;
    let setup = app.stop().await;
    setup.sim.ec2().update(&ids[0], |spec| spec.state = InstanceState::Stopped);
    setup.sim.reset_calls();
    let app = setup.start().await;
    assert_eq!(ids_of(&app.get(STOPPED).await.ok()), ids[..1]);
    assert_eq!(ids_asked(&app), [&ids[..1]]);
}

#[tokio::test]
async fn a_launch_that_ec2_denies_at_first_is_listed_once_it_is_known() {
    let (app, _) = fleet(0).await;
    let visible_after = Duration::from_secs(70);
    let ids = [app.sim.ec2().launch(InstanceSpec { visible_after, ..InstanceSpec::default() })];
    send(&app, [state_change(&ids[0], "pending")]);
    until_calls(&app, DESCRIBE, 1).await;
    until_listed(&app, "instances", &[]).await;
    app.advance(70);
    until_listed(&app, "instances", &ids).await;
}

#[tokio::test]
async fn repeated_and_reordered_events_share_one_call_and_ec2_has_the_last_word() {
    let (app, ids) = fleet(2).await;
    stop(&app, &ids[0]);
    send(&app, ["stopped", "stopping", "stopped", "stopping"].map(|state| state_change(&ids[0], state)));
    until_listed(&app, STOPPED, &ids[..1]).await;
    stop(&app, &ids[1]);
    send(&app, [state_change(&ids[1], "stopped")]);
    until_listed(&app, STOPPED, &ids).await;
    assert_eq!(ids_asked(&app), [&ids[..1], &ids[1..]]);
}

#[tokio::test]
async fn a_false_event_is_not_believed_and_makes_nothing_younger() {
    let (app, ids) = fleet(1).await;
    app.advance(500);
    send(&app, [state_change(&ids[0], "stopped"), state_change("i-0ffffffffffffffff", "running")]);
    until_calls(&app, DESCRIBE, 1).await;
    let listing = app.get("instances").await;
    assert_eq!((ids_of(&listing.ok()), &listing.json["items"][0]["state"]), (ids, &json!("running")));
    assert!(listing.header("age").parse::<u64>().unwrap() >= 500);
    app.get("instances/i-0ffffffffffffffff").await.problem(404, "not-found");
}

#[tokio::test]
async fn a_change_that_ec2_shows_late_is_listed_long_before_the_lag_window_ends() {
    let (app, ids) = fleet(2).await;
    app.sim.ec2().configure(|ec2| ec2.read_lag = Duration::from_secs(30));
    stop(&app, &ids[0]);
    send(&app, [state_change(&ids[0], "stopped")]);
    until_calls(&app, DESCRIBE, 2).await;
    until_listed(&app, STOPPED, &[]).await;
    app.advance(30);
    until_listed(&app, STOPPED, &ids[..1]).await;
    assert!(ids_asked(&app).iter().all(|asked| *asked == ids[..1]));
}

/// How many rounds a burst takes here depends on how fast the queue is drained. The exact bound is
/// tested beside the code, on a controlled clock, and measured by a benchmark.
#[tokio::test]
async fn a_burst_shares_its_calls_while_a_listing_is_polled() {
    let (app, ids) = &fleet(1000).await;
    ids.iter().for_each(|id| stop(app, id));
    // A listing that is not stale has waited for every read that was due, so the clock never jumps past one.
    let poll = async || !app.get("instances?limit=1").await.is_stale();
    let poll_until_each_is_asked = async |times: usize| {
        let fewest_reads = || {
            let asked = sorted(ids_asked(app).concat());
            let reads: Vec<_> = asked.chunk_by(PartialEq::eq).map(<[_]>::len).collect();
            if reads.len() == ids.len() { reads.into_iter().min() } else { None }
        };
        eventually(async || (fewest_reads(), poll().await), |(reads, is_fresh)| *reads >= Some(times) && *is_fresh)
            .await;
    };
    send(app, ids.iter().map(|id| state_change(id, "stopped")));
    until_drained(app).await;
    poll_until_each_is_asked(1).await;
    // In steps, so that every read that the gateway allows itself is made.
    for _ in 0..LAG_WINDOW + 10 {
        app.advance(1);
        eventually(poll, |is_fresh| *is_fresh).await;
    }
    poll_until_each_is_asked(2).await;
    until_listed(app, STOPPED, ids).await;
    let sizes: Vec<_> = ids_asked(app).iter().map(Vec::len).collect();
    assert!(sizes.len() < 50 && sizes.iter().sum::<usize>() <= 3 * ids.len(), "{sizes:?}");
    assert_eq!((counts(app).await, app.sim.calls(DELETE)), ([1000, 0, 0], 100));
}

#[tokio::test]
async fn in_an_outage_a_listing_is_stale_and_the_last_read_catches_up() {
    let (app, ids) = fleet(1).await;
    stop(&app, &ids[0]);
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    send(&app, [state_change(&ids[0], "stopped")]);
    until_calls(&app, DESCRIBE, 1).await;
    let listing = app.get("instances").await;
    assert_eq!((ids_of(&listing.ok()), listing.is_stale()), (ids.clone(), true));
    app.sim.heal();
    app.advance(LAG_WINDOW);
    until_listed(&app, STOPPED, &ids).await;
}
