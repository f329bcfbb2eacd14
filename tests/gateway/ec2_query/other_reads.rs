//! Which other reads are forwarded, and for how long they are cached.

use super::{ec2, fault};
use crate::harness::TestApp;

#[tokio::test]
async fn what_waiters_poll_is_allowed_by_default_and_cached_only_briefly() {
    let app = TestApp::start("cache = { ttl = \"1h\" }").await;
    let actions = ["DescribeVolumes", "DescribeInstanceStatus", "DescribeNetworkInterfaces", "DescribeVpcs"];
    for _ in 0..2 {
        for action in actions {
            assert_eq!(ec2(&app, action).await.status, 200, "{action}");
        }
        app.advance(2);
    }
    assert_eq!(actions.map(|action| app.sim.calls(action)), [2, 2, 2, 1]);
}

#[tokio::test]
async fn a_wildcard_forwards_no_secret_and_a_list_can_add_to_the_defaults() {
    let app = TestApp::start("ec2_actions = [\"Describe*\", \"Get*\"]").await;
    assert_eq!(ec2(&app, "DescribeVpcs").await.status, 200);
    for action in ["DescribeLaunchTemplateVersions", "DescribeInstanceAttribute", "GetPasswordData", "GetConsoleOutput"]
    {
        assert_eq!(fault(&ec2(&app, action).await), (403, "UnauthorizedOperation".into()), "{action}");
        assert_eq!(app.sim.calls(action), 0);
    }

    let app = TestApp::start("ec2_actions = [\"defaults\", \"DescribeLaunchTemplateVersions\"]").await;
    for action in ["DescribeVpcs", "DescribeLaunchTemplateVersions"] {
        ec2(&app, action).await;
        assert_eq!(app.sim.calls(action), 1);
    }
}
