//! Where the clouds do not document their behaviour, the gateway is right either way.

use std::time::Duration;

use fleetgate::sim::{Fault, GroupSpec, Provider, RemovalCause, RepeatedRemoval};
use serde_json::json;

use super::fixture::{BOTH, Cloud, each, items, slow_to_leave, sorted};
use crate::harness::Setup;

#[tokio::test]
async fn a_repeated_removal_is_never_sent_whatever_it_would_do() {
    for provider in BOTH {
        for answer in [RepeatedRemoval::Refused, RepeatedRemoval::Ignored, RepeatedRemoval::DecrementsAgain] {
            let cloud = Cloud::one(provider, slow_to_leave(3)).await;
            cloud.groups().configure(|switches| switches.repeated_removal = answer);
            cloud.sim.fail_next(provider.remove_action(), 1, Fault::DropReply);
            let node = &cloud.members()[..1];
            for _ in 0..3 {
                assert_eq!(cloud.remove(node).await.ok()["target_size"], 2);
                cloud.app.advance(6);
            }
            assert_eq!((cloud.desired(), cloud.sim.calls(provider.remove_action())), (2, 1));
        }
    }
}

#[tokio::test]
async fn a_size_that_falls_at_once_or_late_falls_once() {
    for provider in BOTH {
        for late in [false, true] {
            let cloud = Cloud::one(provider, slow_to_leave(5)).await;
            cloud.groups().configure(|switches| switches.late_decrement = late);
            let node = &cloud.members()[..1];
            cloud.remove(node).await.ok();
            assert_eq!(cloud.fresh_target().await, 4);
            cloud.app.advance(60);
            cloud.remove(node).await.ok();
            cloud.app.advance(3600);
            assert_eq!((cloud.fresh_target().await, cloud.members().len()), (json!(4), 4));
            assert_eq!(cloud.calls([provider.remove_action(), provider.resize_action()]), [1, 0]);
        }
    }
}

#[tokio::test]
async fn a_decrement_that_is_still_owed_is_not_undelivered_capacity() {
    for provider in BOTH {
        for late in [false, true] {
            let cloud = Cloud::one(provider, slow_to_leave(5)).await;
            cloud.groups().configure(|switches| switches.late_decrement = late);
            cloud.remove(&cloud.members()[..1]).await.ok();
            cloud.app.advance(60);
            assert_eq!(cloud.decrease(1).await.status, 409);
            cloud.app.advance(3600);
            assert_eq!((cloud.desired(), cloud.removal_causes()), (4, vec![RemovalCause::Named]));
            assert_eq!(cloud.sim.calls(provider.resize_action()), 0);
        }
    }
}

#[tokio::test]
async fn a_decrement_that_is_still_owed_counts_against_the_minimum() {
    for provider in BOTH {
        for late in [false, true] {
            let cloud = Cloud::one(provider, slow_to_leave(3).bounds(2, 9)).await;
            cloud.groups().configure(|switches| switches.late_decrement = late);
            cloud.remove(&cloud.members()[..1]).await.ok();
            cloud.app.advance(60);
            assert_eq!(cloud.remove(&cloud.members()[..1]).await.status, 409);
            assert_eq!((cloud.members().len(), cloud.sim.calls(provider.remove_action())), (2, 1));
        }
    }
}

#[tokio::test]
async fn reads_that_lag_or_not_never_cost_a_node() {
    for provider in BOTH {
        for lag in [0, 5] {
            let spec = GroupSpec { read_lag: Duration::from_secs(lag), ..slow_to_leave(4) };
            let cloud = Cloud::one(provider, spec).await;
            let node = &cloud.members()[..1];
            for _ in 0..2 {
                assert_eq!(cloud.remove(node).await.ok()["target_size"], 3);
                assert_eq!(cloud.fresh_target().await, 3);
            }
            cloud.app.advance(lag);
            assert_eq!(cloud.increase(2).await.ok()["target_size"], 5);
            assert_eq!((cloud.desired(), cloud.removal_causes()), (5, vec![RemovalCause::Named]));
            assert_eq!(cloud.calls([provider.remove_action(), provider.resize_action()]), [1, 1]);
        }
    }
}

#[tokio::test]
async fn a_group_that_is_busy_while_it_scales_keeps_the_nodes_it_refused_to_remove() {
    for provider in BOTH {
        for busy in [false, true] {
            let cloud = Cloud::start(Setup::new().await, provider, [slow_to_leave(4)], "max_attempts = 2").await;
            cloud.groups().configure(|switches| switches.busy_while_scaling = busy);
            cloud.remove(&cloud.members()[..1]).await.ok();
            let reply = cloud.remove(&cloud.members()[..1]).await;
            let (status, size) = if busy { (409, 3) } else { (200, 2) };
            assert_eq!((reply.status, cloud.target().await, cloud.desired()), (status, json!(size), size));
            assert!(cloud.sim.calls(provider.remove_action()) <= 1 + 2);
        }
    }
}

#[tokio::test]
async fn a_pool_that_turns_busy_after_the_first_delete_reports_each_node() {
    let cloud = Cloud::start(Setup::new().await, Provider::Oci, [slow_to_leave(4)], "max_attempts = 2").await;
    cloud.groups().configure(|switches| switches.busy_while_scaling = true);
    let reply = cloud.remove(&cloud.members()[..3]).await;
    reply.problem(502, "partly-applied");
    assert_eq!(
        (&reply.json["operation"]["state"], &reply.json["operation"]["target_size"]),
        (&json!("partial"), &json!(3))
    );
    assert_eq!((cloud.target().await, cloud.desired()), (json!(3), 3));
    assert!(cloud.sim.calls("DeleteNode") <= 1 + 2);
}

#[tokio::test]
async fn pages_of_any_length_give_the_same_nodes() {
    for (short_pages, calls) in [(None, 1), (Some(1), 7), (Some(3), 3)] {
        let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(7)).await;
        cloud.groups().configure(|switches| switches.short_pages = short_pages);
        assert_eq!(each(&cloud.fresh_nodes().await, "id"), sorted(cloud.members()));
        assert_eq!(cloud.sim.calls("DescribeAutoScalingInstances"), calls);
    }
}

#[tokio::test]
async fn a_deleted_tencent_group_leaves_the_others_whether_or_not_it_fails_their_call() {
    for (fails, calls) in [(false, 1), (true, 1 + 2)] {
        let cloud = Cloud::start(Setup::new().await, Provider::Tencent, vec![GroupSpec::sized(1); 8], "").await;
        cloud.groups().configure(|switches| switches.unknown_group_fails = fails);
        cloud.groups().delete(&cloud.id);
        cloud.groups().set_desired(&cloud.ids[7], 4);
        cloud.post("refresh", json!({})).await;
        assert_eq!(cloud.sim.calls("DescribeAutoScalingGroups"), calls);
        let groups = items(cloud.get("node-groups").await.ok());
        assert_eq!(groups.iter().filter_map(|group| group["target_size"].as_u64()).sum::<u64>(), 6 + 4);
        cloud.get(cloud.path("/target-size")).no_cache().await.problem(404, "not-found");
    }
}

#[tokio::test]
async fn a_protected_node_is_removed_or_refused_as_the_cloud_decides() {
    for (blocks, status, size) in [(false, 200, 2), (true, 502, 3)] {
        let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(3)).await;
        cloud.groups().configure(|switches| switches.tencent_protection_blocks_removal = blocks);
        let node = &cloud.members()[..1];
        cloud.groups().update_node(&cloud.id, &node[0], |node| node.protected = true);
        assert_eq!(cloud.remove(node).await.status, status);
        assert_eq!((cloud.target().await, cloud.desired(), cloud.sim.calls("RemoveInstances")), (json!(size), size, 1));
    }
}

#[tokio::test]
async fn a_removal_that_keeps_the_size_ends_with_the_clouds_size_and_no_second_write() {
    for (keeps, size) in [(false, 2), (true, 3)] {
        let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(3)).await;
        cloud.groups().configure(|switches| switches.tencent_removal_keeps_size = keeps);
        cloud.remove(&cloud.members()[..1]).await.ok();
        cloud.app.advance(11);
        assert_eq!((cloud.fresh_target().await, cloud.desired()), (json!(size), size));
        assert_eq!(cloud.calls(["RemoveInstances", "ModifyDesiredCapacity"]), [1, 0]);
    }
}

#[tokio::test]
async fn a_lower_cap_on_removals_refuses_the_whole_call() {
    for (cap, status, size) in [(100, 200, 5), (20, 502, 30)] {
        let cloud = Cloud::one(Provider::Tencent, GroupSpec::sized(30)).await;
        cloud.groups().configure(|switches| switches.tencent_max_removals = cap);
        assert_eq!(cloud.remove(&cloud.members()[..25]).await.status, status);
        assert_eq!((cloud.target().await, cloud.desired(), cloud.sim.calls("RemoveInstances")), (json!(size), size, 1));
    }
}

#[tokio::test]
async fn any_success_status_accepts_a_resize() {
    for status in [200, 202, 204] {
        let cloud = Cloud::one(Provider::Oci, GroupSpec::sized(1)).await;
        cloud.groups().configure(|switches| switches.oci_update_status = status);
        assert_eq!(cloud.increase(1).await.ok()["state"], "applied");
        assert_eq!((cloud.desired(), cloud.sim.calls("UpdateNodePool")), (2, 1));
    }
}

#[tokio::test]
async fn deleted_nodes_that_stay_listed_are_no_members() {
    for listed in [false, true] {
        let cloud = Cloud::one(Provider::Oci, GroupSpec::sized(3)).await;
        cloud.groups().configure(|switches| switches.oci_lists_deleted_nodes = listed);
        let node = &cloud.members()[..1];
        cloud.remove(node).await.ok();
        cloud.app.advance(11);
        assert_eq!(each(&cloud.fresh_nodes().await, "id"), sorted(cloud.members()));
        cloud.remove(node).await;
        assert_eq!((cloud.target().await, cloud.sim.calls("DeleteNode")), (json!(2), 1));
    }
}

#[tokio::test]
async fn several_nodes_leave_a_pool_whether_or_not_each_moves_the_etag() {
    for moves in [false, true] {
        let cloud = Cloud::one(Provider::Oci, slow_to_leave(5)).await;
        cloud.groups().configure(|switches| switches.oci_nodes_move_etag = moves);
        assert_eq!(cloud.remove(&cloud.members()[..3]).await.ok()["target_size"], 2);
        assert_eq!((cloud.desired(), cloud.sim.calls("DeleteNode")), (2, 3));
    }
}
