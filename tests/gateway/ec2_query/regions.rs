//! Tools that are given no region ask `DescribeRegions`, and then call every region that it names.

use fleetgate::sim::Fault;

use super::{call, direct, fault, signed_for, texts};
use crate::harness::{Api, Reply, Setup};

const REGIONS: &str = "DescribeRegions";

fn in_region(region: &str) -> String {
    format!("provider = \"aws\"\nregion = \"{region}\"")
}

async fn ask(api: &Api, path: &str, region: &str, action: &str) -> Reply {
    api.get(format!("{path}?Version=2016-11-15&Action={action}")).header("authorization", &signed_for(region)).await
}

#[tokio::test]
async fn every_region_that_is_listed_is_served_wherever_the_question_was_signed_for() {
    let setup = Setup::new().await.cloud("west", &in_region("eu-west-1")).cloud("south", &in_region("ap-south-1"));
    let app = setup.start().await;
    for (path, served) in [("/ec2", vec!["ap-south-1", "eu-west-1"]), ("/ec2/west", vec!["eu-west-1"])] {
        // Ansible signs this first call for us-east-1 unless it is told otherwise.
        for signed in ["eu-west-1", "us-east-1"] {
            assert_eq!(texts(&ask(&app, path, signed, REGIONS).await, "regionName"), served, "{path} for {signed}");
        }
        for region in served {
            assert_eq!(ask(&app, path, region, "DescribeInstances").await.status, 200);
        }
    }
    assert_eq!(app.sim.calls(REGIONS), 2);
}

#[tokio::test]
async fn a_client_is_told_of_its_own_regions_once_each_as_ec2_describes_them() {
    let setup = Setup::new().await.aws("").cloud("twin", &in_region("us-east-1"));
    let setup = setup.cloud("west", &in_region("eu-west-1"));
    let app = setup.client("all", "").client("narrow", "clouds = [\"west\"]").start().await;
    let all = app.as_client("all");
    let narrow = app.as_client("narrow");
    assert_eq!(texts(&call(&all, "/ec2", REGIONS).await, "regionName"), ["eu-west-1", "us-east-1"]);
    assert_eq!(texts(&call(&narrow, "/ec2", REGIONS).await, "regionName"), ["eu-west-1"]);
    assert_eq!(fault(&call(&narrow, "/ec2/aws", REGIONS).await), (403, "UnauthorizedOperation".into()));

    let filtered = "DescribeRegions&Filter.1.Name=region-name&Filter.1.Value.1=eu-w*";
    let (through, ec2) = (call(&all, "/ec2", filtered).await, direct(&app, filtered).await);
    for field in ["regionName", "regionEndpoint", "optInStatus"] {
        assert_eq!((texts(&through, field).len(), texts(&through, field)), (1, texts(&ec2, field)));
    }
}

#[tokio::test]
async fn a_region_that_cannot_be_asked_is_an_error_and_not_left_out() {
    let app = Setup::new().await.aws("").cloud("west", &in_region("eu-west-1")).start().await;
    assert_eq!(call(&app, "/ec2/aws", REGIONS).await.status, 200);
    app.sim.fail(REGIONS, Fault::Denied);
    assert_eq!(fault(&call(&app, "/ec2", REGIONS).await), (403, "UnauthorizedOperation".into()));
    assert_eq!(app.get("/v1/requests").await.ok()["items"][0]["cloud"], "west");
    assert_eq!(app.sim.calls(REGIONS), 2);
}
