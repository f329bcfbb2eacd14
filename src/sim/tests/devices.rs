use std::time::Duration;

use super::{Bench, texts};
use crate::sim::InstanceSpec;

impl Bench {
    async fn attach_new_volume(&self, instance: &str) -> String {
        let volume = texts(&self.ec2("CreateVolume", "AvailabilityZone=us-east-1a&Size=1").await, "volumeId").remove(0);
        let attachment = format!("VolumeId={volume}&InstanceId={instance}&Device=/dev/sdf");
        assert_eq!(self.code("AttachVolume", &attachment).await, "");
        volume
    }
}

#[tokio::test]
async fn an_attachment_lags_on_the_instance_and_not_on_the_volume() {
    let bench = Bench::start().await;
    let id = bench.run_instance().await;
    bench.sim.ec2().configure(|ec2| ec2.read_lag = Duration::from_secs(300));
    let volume = bench.attach_new_volume(&id).await;
    let by_volume = format!("Filter.1.Name=block-device-mapping.volume-id&Filter.1.Value.1={volume}");
    assert!(texts(&bench.describe(&by_volume).await, "instanceId").is_empty());
    assert!(bench.ec2("DescribeVolumes", &format!("VolumeId.1={volume}")).await.contains(&id));
    bench.advance(300);
    assert_eq!(texts(&bench.describe(&by_volume).await, "instanceId"), [id]);
}

#[tokio::test]
async fn termination_deletes_the_root_volume_and_frees_the_others() {
    let bench = Bench::start().await;
    let id = bench.run_instance().await;
    let volume = bench.attach_new_volume(&id).await;
    assert_eq!(bench.code("DeleteVolume", &format!("VolumeId={volume}")).await, "VolumeInUse");
    bench.ec2("TerminateInstances", &format!("InstanceId.1={id}")).await;
    let left = bench.ec2("DescribeVolumes", "").await;
    assert_eq!(texts(&left, "volumeId"), [volume]);
    assert_eq!(texts(&left, "status"), ["available"]);
}

#[tokio::test]
async fn pages_list_every_interface_once_after_one_has_moved() {
    let bench = Bench::start().await;
    let launch = |_| bench.sim.ec2().launch(InstanceSpec { second_interface: true, ..Default::default() });
    let ids = [(); 6].map(launch);
    let before = bench.describe("").await;
    let mut expected = texts(&before, "networkInterfaceId");
    let detachment = format!("AttachmentId={}", texts(&before, "attachmentId")[1]);
    assert_eq!(bench.code("DetachNetworkInterface", &detachment).await, "");
    let attachment = format!("NetworkInterfaceId={}&InstanceId={}&DeviceIndex=2", expected[1], ids[3]);
    assert_eq!(bench.code("AttachNetworkInterface", &attachment).await, "");
    assert_eq!(bench.code("DetachNetworkInterface", &detachment).await, "InvalidAttachmentID.NotFound");

    let mut listed = Vec::new();
    let mut token = Some(String::new());
    while let Some(current) = token {
        let params = format!("MaxResults=5&NextToken={}", current.replace('+', "%2B"));
        let reply = bench.ec2("DescribeNetworkInterfaces", &params).await;
        listed.extend(texts(&reply, "networkInterfaceId"));
        token = texts(&reply, "nextToken").pop();
    }
    listed.sort();
    expected.sort();
    assert_eq!(listed, expected);
}
