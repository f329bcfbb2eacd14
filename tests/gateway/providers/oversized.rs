//! No reply of any cloud is read past its limit, whether or not it states its length.

use fleetgate::sim::{Fault, GroupSpec, Provider};
use serde_json::json;

use super::aws_home::ROLE;
use super::fixture::Cloud;
use crate::harness::Setup;

fn just_over(mebibytes: u32) -> [Fault; 2] {
    [false, true].map(|chunked| Fault::Padded { bytes: mebibytes << 20, chunked })
}

#[tokio::test]
async fn a_group_in_an_oversized_reply_is_not_read() {
    for (provider, limit) in [(Provider::Aws, 64), (Provider::Tencent, 16), (Provider::Oci, 16)] {
        let cloud = Cloud::start(Setup::new().await, provider, [GroupSpec::sized(1)], "").await;
        for fault in just_over(limit) {
            cloud.app.advance(60);
            cloud.sim.fail_next(provider.read_action(), 1, fault);
            let detail = cloud.get(cloud.path("/nodes")).no_cache().await.problem(503, "cloud-unavailable");
            assert!(detail.contains(&format!("larger than {limit} MiB")), "{detail}");
        }
        assert_eq!(cloud.sim.calls(provider.read_action()), 2);
    }
}

#[tokio::test]
async fn replies_of_ec2_ssm_and_sts_have_limits() {
    for (action, limit) in [("DescribeInstances", 64), ("GetParameter", 1), ("AssumeRole", 1)] {
        for fault in just_over(limit) {
            let setup = Setup::new().await.aws(&format!("role_arn = {ROLE:?}"));
            setup.sim.fail(action, fault);
            setup.sim.ssm().put("/image", "ami-0123456789abcdef0");
            let app = setup.start().await;
            let read = match action {
                "GetParameter" => app.post("images/resolve", json!({ "terms": [{ "ssm_parameter": "/image" }] })),
                _ => app.get("instances"),
            };
            let detail = read.await.problem(503, "cloud-unavailable");
            assert!(detail.contains(&format!("larger than {limit} MiB")), "{action}: {detail}");
            assert!(action == "AssumeRole" || app.sim.calls(action) == 1, "{action} was repeated");
        }
    }
}
