"""boto3 drives the simulator's EC2 writes and their waiters, under a key whose signatures are checked."""

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

KEY_ID = "FAKE-KEY-OF-A-TOOL"
SECRET = "fake-secret-of-a-tool"
IMAGE = "ami-0000000a"
ZONE = "us-east-1a"


def client(sim, service="ec2", key_id=KEY_ID, secret=SECRET, region="us-east-1"):
    return boto3.client(
        service,
        endpoint_url=sim.url,
        region_name=region,
        aws_access_key_id=key_id,
        aws_secret_access_key=secret,
        config=Config(retries={"total_max_attempts": 1}),
    )


@pytest.fixture
def ec2(sim):
    sim.ok("POST", "/_sim/aws-keys", {"key_id": KEY_ID, "secret": SECRET})
    return client(sim)


def switch(sim, **switches):
    sim.ok("PATCH", "/_sim/switches/ec2", switches)


def refusal(call, **parameters):
    with pytest.raises(ClientError) as refused:
        call(**parameters)
    response = refused.value.response
    return response["ResponseMetadata"]["HTTPStatusCode"], response["Error"]["Code"]


def wait(ec2, waiter, **parameters):
    ec2.get_waiter(waiter).wait(**parameters, WaiterConfig={"Delay": 0.1, "MaxAttempts": 300})


def run(ec2, **parameters):
    return ec2.run_instances(ImageId=IMAGE, MinCount=1, MaxCount=1, **parameters)["Instances"][0]["InstanceId"]


def find(ec2, name, value):
    [reservation] = ec2.describe_instances(Filters=[{"Name": name, "Values": [value]}])["Reservations"]
    [instance] = reservation["Instances"]
    return instance


def tagged(resource_type, **tags):
    return {"ResourceType": resource_type, "Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}


def tags_of(resource):
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", [])}


def test_waiters_follow_an_instance_through_its_life(sim, ec2):
    switch(sim, boot_seconds=0.3, stop_seconds=0.3)
    instance_id = run(ec2, InstanceType="c5.large", TagSpecifications=[tagged("instance", a="1", b="2")])
    named = {"InstanceIds": [instance_id]}
    for waiter in ["instance_exists", "instance_running", "instance_status_ok", "system_status_ok"]:
        wait(ec2, waiter, **named)
    ec2.reboot_instances(**named)
    retype = {"InstanceId": instance_id, "InstanceType": {"Value": "m5.xlarge"}}
    assert refusal(ec2.modify_instance_attribute, **retype) == (400, "IncorrectInstanceState")

    [change] = ec2.stop_instances(**named)["StoppingInstances"]
    assert (change["PreviousState"]["Name"], change["CurrentState"]["Name"]) == ("running", "stopping")
    wait(ec2, "instance_stopped", **named)
    assert ec2.describe_instance_status(**named)["InstanceStatuses"] == []
    ec2.modify_instance_attribute(**retype)
    ec2.modify_instance_attribute(InstanceId=instance_id, SourceDestCheck={"Value": False})
    ec2.create_tags(Resources=[instance_id], Tags=[{"Key": "c", "Value": "<é>"}])
    ec2.delete_tags(Resources=[instance_id], Tags=[{"Key": "a"}, {"Key": "b", "Value": "other"}])
    ec2.start_instances(**named)
    wait(ec2, "instance_running", **named)
    seen = find(ec2, "instance-id", instance_id)
    assert (seen["InstanceType"], seen["SourceDestCheck"]) == ("m5.xlarge", False)
    assert tags_of(seen) == {"b": "2", "c": "<é>"}
    assert instance_id in [status["InstanceId"] for status in ec2.describe_instance_status()["InstanceStatuses"]]

    ec2.terminate_instances(**named)
    wait(ec2, "instance_terminated", **named)


def test_a_lagging_read_misses_a_new_instance_that_writes_find(sim, ec2):
    switch(sim, read_lag_seconds=3600)
    named = {"InstanceIds": [run(ec2)]}
    assert refusal(ec2.describe_instances, **named) == (400, "InvalidInstanceID.NotFound")
    ec2.reboot_instances(**named)
    switch(sim, read_lag_seconds=0.3)
    wait(ec2, "instance_running", **named)


def test_a_fleet_takes_the_first_override_with_capacity(sim, ec2):
    disk = {"DeviceName": "/dev/xvdb", "Ebs": {"VolumeSize": 20, "VolumeType": "gp3"}}
    data = {"ImageId": IMAGE, "BlockDeviceMappings": [disk], "TagSpecifications": [tagged("instance", pool="a")]}
    template = ec2.create_launch_template(LaunchTemplateName="nodes", LaunchTemplateData=data)["LaunchTemplate"]
    subnet = ec2.describe_subnets()["Subnets"][1]
    config = {
        "LaunchTemplateSpecification": {"LaunchTemplateName": "nodes", "Version": "$Latest"},
        "Overrides": [{"InstanceType": name, "SubnetId": subnet["SubnetId"]} for name in ["c5.large", "m6g.large"]],
    }
    fleet = {
        "Type": "instant",
        "LaunchTemplateConfigs": [config],
        "TargetCapacitySpecification": {"TotalTargetCapacity": 2, "DefaultTargetCapacityType": "spot"},
        "TagSpecifications": [tagged("instance", claim="b"), tagged("volume", disk="c")],
    }
    switch(sim, out_of_capacity=["c5.large"])
    reply = ec2.create_fleet(**fleet, ClientToken="once")
    [error], [launched] = reply["Errors"], reply["Instances"]
    assert error["ErrorCode"] == "InsufficientInstanceCapacity"
    assert error["LaunchTemplateAndOverrides"]["Overrides"]["InstanceType"] == "c5.large"
    assert len(launched["InstanceIds"]) == 2
    seen = find(ec2, "instance-id", launched["InstanceIds"][1])
    assert (seen["InstanceType"], seen["InstanceLifecycle"]) == ("m6g.large", "spot")
    assert seen["SubnetId"] == subnet["SubnetId"]
    assert tags_of(seen).items() >= {"pool": "a", "claim": "b", "aws:ec2:fleet-id": reply["FleetId"]}.items()
    volumes = ec2.describe_volumes(Filters=[{"Name": "tag:disk", "Values": ["c"]}])["Volumes"]
    assert sorted(volume["Size"] for volume in volumes) == [8, 8, 20, 20]
    assert tags_of(find(ec2, "instance-id", run(ec2, LaunchTemplate={"LaunchTemplateName": "nodes"})))["pool"] == "a"

    switch(sim, out_of_capacity=["*"])
    assert ec2.create_fleet(**fleet, ClientToken="once")["Instances"] == [launched]
    assert refusal(ec2.create_fleet, **fleet, ClientToken="once", Context="x") == (400, "IdempotentParameterMismatch")
    failed = ec2.create_fleet(**fleet)
    assert (len(failed["Errors"]), failed["Instances"]) == (2, [])
    assert refusal(ec2.run_instances, ImageId=IMAGE, MinCount=1, MaxCount=1) == (500, "InsufficientInstanceCapacity")

    ec2.delete_launch_template(LaunchTemplateId=template["LaunchTemplateId"])
    assert refusal(ec2.create_fleet, **fleet) == (400, "InvalidLaunchTemplateName.NotFoundException")


def test_a_volume_is_attached_detached_and_deleted(ec2):
    instance_id = run(ec2)
    volume_id = ec2.create_volume(AvailabilityZone=ZONE, Size=5, TagSpecifications=[tagged("volume", a="1")])[
        "VolumeId"
    ]
    named = {"VolumeIds": [volume_id]}
    wait(ec2, "volume_available", **named)
    attachment = {"VolumeId": volume_id, "InstanceId": instance_id, "Device": "/dev/sdf"}
    assert ec2.attach_volume(**attachment)["State"] == "attaching"
    wait(ec2, "volume_in_use", **named)
    assert refusal(ec2.attach_volume, **attachment) == (400, "VolumeInUse")
    seen = find(ec2, "block-device-mapping.volume-id", volume_id)
    assert [mapping["DeviceName"] for mapping in seen["BlockDeviceMappings"]] == ["/dev/xvda", "/dev/sdf"]

    ec2.create_tags(Resources=[volume_id], Tags=[{"Key": "b", "Value": "2"}])
    ec2.delete_tags(Resources=[volume_id], Tags=[{"Key": "a"}])
    [volume] = ec2.describe_volumes(**named)["Volumes"]
    assert (volume["Size"], tags_of(volume), volume["Attachments"][0]["InstanceId"]) == (5, {"b": "2"}, instance_id)

    assert ec2.detach_volume(VolumeId=volume_id)["InstanceId"] == instance_id
    wait(ec2, "volume_available", **named)
    assert len(find(ec2, "instance-id", instance_id)["BlockDeviceMappings"]) == 1
    ec2.delete_volume(VolumeId=volume_id)
    wait(ec2, "volume_deleted", **named)


def test_an_interface_is_attached_and_detached(ec2):
    instance = find(ec2, "instance-id", run(ec2))
    interface_id = ec2.create_network_interface(SubnetId=instance["SubnetId"])["NetworkInterface"]["NetworkInterfaceId"]
    named = {"NetworkInterfaceIds": [interface_id]}
    wait(ec2, "network_interface_available", **named)
    attached = ec2.attach_network_interface(
        NetworkInterfaceId=interface_id, InstanceId=instance["InstanceId"], DeviceIndex=1
    )
    seen = find(ec2, "network-interface.attachment.attachment-id", attached["AttachmentId"])
    assert seen == find(ec2, "network-interface.network-interface-id", interface_id)
    primary, second = (interface["Attachment"] for interface in seen["NetworkInterfaces"])
    assert (second["AttachmentId"], second["DeviceIndex"]) == (attached["AttachmentId"], 1)
    [interface] = ec2.describe_network_interfaces(**named)["NetworkInterfaces"]
    assert interface["Attachment"]["InstanceId"] == instance["InstanceId"]

    assert refusal(ec2.detach_network_interface, AttachmentId=primary["AttachmentId"]) == (400, "OperationNotPermitted")
    ec2.detach_network_interface(AttachmentId=attached["AttachmentId"])
    wait(ec2, "network_interface_available", **named)
    assert find(ec2, "instance-id", instance["InstanceId"]) == instance


def test_a_seeded_instance_gains_and_loses_addresses(ec2):
    running = [{"Name": "instance-state-name", "Values": ["running"]}]
    instance = ec2.describe_instances(Filters=running)["Reservations"][0]["Instances"][0]
    named = {"NetworkInterfaceId": instance["NetworkInterfaces"][0]["NetworkInterfaceId"]}
    reply = ec2.assign_private_ip_addresses(**named, SecondaryPrivateIpAddressCount=2)
    added = [address["PrivateIpAddress"] for address in reply["AssignedPrivateIpAddresses"]]
    held = find(ec2, "instance-id", instance["InstanceId"])["NetworkInterfaces"][0]["PrivateIpAddresses"]
    assert [address["PrivateIpAddress"] for address in held] == [instance["PrivateIpAddress"], *added]

    ec2.unassign_private_ip_addresses(**named, PrivateIpAddresses=added)
    assert find(ec2, "instance-id", instance["InstanceId"]) == instance
    assert refusal(ec2.unassign_private_ip_addresses, **named, PrivateIpAddresses=added)[0] == 400


def test_dry_runs_change_nothing(ec2):
    instance_id = run(ec2)
    before = find(ec2, "instance-id", instance_id)
    for call, parameters in [
        (ec2.run_instances, {"ImageId": IMAGE, "MinCount": 1, "MaxCount": 1}),
        (ec2.terminate_instances, {"InstanceIds": [instance_id]}),
        (ec2.create_tags, {"Resources": [instance_id], "Tags": [{"Key": "a", "Value": "1"}]}),
        (ec2.create_volume, {"AvailabilityZone": ZONE, "Size": 1}),
        (ec2.describe_volumes, {}),
    ]:
        assert refusal(call, **parameters, DryRun=True) == (412, "DryRunOperation")
    assert find(ec2, "image-id", IMAGE) == before


def test_only_an_added_key_with_its_own_secret_writes(sim, ec2):
    named = {"InstanceIds": [run(ec2)]}
    for wrong in [client(sim, secret="wrong"), client(sim, region="eu-west-1")]:
        assert refusal(wrong.terminate_instances, **named) == (401, "AuthFailure")
        assert refusal(wrong.describe_instances, **named) == (401, "AuthFailure")
    stranger = client(sim, key_id="FAKE-KEY-OF-A-STRANGER")
    assert refusal(stranger.terminate_instances, **named) == (403, "UnauthorizedOperation")
    assert find(stranger, "image-id", IMAGE)["State"]["Name"] == "running"

    [call] = sim.ok("GET", "/_sim/calls/RunInstances")["items"]
    assert (call["access_key_id"], call["host"]) == (KEY_ID, sim.url.removeprefix("http://"))
    assert "x-amz-date" in call["header_names"]


def test_sts_names_the_account_of_a_key(sim, ec2):
    sim.ok("POST", "/_sim/aws-keys", {"key_id": "FAKE-KEY-OF-ANOTHER", "secret": "fake", "account": "210987654321"})
    sts = client(sim, "sts")
    assert sts.get_access_key_info(AccessKeyId="FAKE-KEY-OF-ANOTHER")["Account"] == "210987654321"
    assert sts.get_access_key_info(AccessKeyId=KEY_ID)["Account"] == "123456789012"
