"""The clouds' official Python SDKs against the simulator, to show that it speaks their protocols and not only ours."""

import json

import boto3
import oci
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from tencentcloud.autoscaling.v20180419 import autoscaling_client
from tencentcloud.autoscaling.v20180419 import models as tencent_models
from tencentcloud.common.common_client import CommonClient
from tencentcloud.common.credential import Credential
from tencentcloud.common.exception.tencent_cloud_sdk_exception import TencentCloudSDKException
from tencentcloud.common.profile.client_profile import ClientProfile
from tencentcloud.common.profile.http_profile import HttpProfile

SLOW_TO_LEAVE = {"terminate_delay_seconds": 3600}


def create_group(sim, provider, **spec):
    return sim.ok("POST", "/_sim/groups", {"provider": provider, **spec})


def truth(sim, group):
    return sim.ok("GET", f"/_sim/groups/{group['id']}")


# Tencent


class Tencent:
    def __init__(self, sim, secret_key=None):
        fake = sim.ok("GET", "/_sim/credentials")["tencent"]
        profile = ClientProfile(httpProfile=HttpProfile(protocol="http", endpoint=sim.url.removeprefix("http://")))
        self.arguments = (Credential(fake["secret_id"], secret_key or fake["secret_key"]), fake["region"], profile)
        self.scaling = autoscaling_client.AutoscalingClient(*self.arguments)

    def __call__(self, action, **parameters):
        request = getattr(tencent_models, f"{action}Request")()
        request.from_json_string(json.dumps(parameters))
        return getattr(self.scaling, action)(request)

    def other(self, service, action, **parameters):
        return CommonClient(service, "2017-03-12", *self.arguments).call_json(action, parameters)["Response"]

    def refusal(self, action, **parameters):
        with pytest.raises(TencentCloudSDKException) as refused:
            self(action, **parameters)
        return refused.value.code


def in_group(group):
    return [{"Name": "auto-scaling-group-id", "Values": [group["id"]]}]


# The SDK warns about any field that its models lack.
@pytest.mark.filterwarnings("error::UserWarning")
def test_tencent_sdk_reads_resizes_and_removes(sim):
    tencent, group = Tencent(sim), create_group(sim, "tencent", name="工作节点", desired=3, **SLOW_TO_LEAVE)
    [seen] = tencent("DescribeAutoScalingGroups", AutoScalingGroupIds=[group["id"]]).AutoScalingGroupSet
    assert (seen.AutoScalingGroupName, seen.DesiredCapacity) == ("工作节点", 3)
    assert seen.ServiceSettings.ScalingMode == "CLASSIC_SCALING"

    tencent("ModifyDesiredCapacity", AutoScalingGroupId=group["id"], DesiredCapacity=25)
    page = tencent("DescribeAutoScalingInstances", Filters=in_group(group))
    assert (page.TotalCount, len(page.AutoScalingInstanceSet)) == (25, 20)

    removal = {"AutoScalingGroupId": group["id"], "InstanceIds": group["members"][:1]}
    activity_id = tencent("RemoveInstances", **removal).ActivityId
    [activity] = tencent("DescribeAutoScalingActivities", ActivityIds=[activity_id]).ActivitySet
    assert (activity.ActivityType, activity.StatusCode) == ("REMOVE_INSTANCES", "RUNNING")
    assert tencent.refusal("RemoveInstances", **removal) == "ResourceUnavailable.InstanceInOperation"
    assert truth(sim, group)["desired"] == 24


@pytest.mark.filterwarnings("error::UserWarning")
def test_tencent_sdk_sees_the_node_type_and_failed_launches(sim):
    tencent, group = Tencent(sim), create_group(sim, "tencent", launches={"fail": "sold out"}, tags={"队": "甲"})
    [seen] = tencent("DescribeAutoScalingGroups", Filters=[{"Name": "tag:队", "Values": ["甲"]}]).AutoScalingGroupSet
    configurations = tencent("DescribeLaunchConfigurations", LaunchConfigurationIds=[seen.LaunchConfigurationId])
    by_type = [{"Name": "instance-type", "Values": [configurations.LaunchConfigurationSet[0].InstanceType]}]
    config = tencent.other("cvm", "DescribeInstanceTypeConfigs", Filters=by_type)["InstanceTypeConfigSet"][0]
    assert (config["CPU"], config["Memory"]) == (2, 8)
    [subnet] = tencent.other("vpc", "DescribeSubnets", SubnetIds=seen.SubnetIdSet[:1])["SubnetSet"]
    zones = {zone["Zone"]: zone["ZoneId"] for zone in tencent.other("cvm", "DescribeZones")["ZoneSet"]}
    assert zones[subnet["Zone"]] == "100003"

    tencent("ModifyDesiredCapacity", AutoScalingGroupId=group["id"], DesiredCapacity=1)
    [activity] = tencent("DescribeAutoScalingActivities", Filters=in_group(group)).ActivitySet
    assert (activity.StatusCode, activity.DetailedStatusMessageSet[0].Message) == ("FAILED", "sold out")


def test_tencent_refuses_a_wrong_signature(sim):
    group = create_group(sim, "tencent", desired=1)
    resize = {"AutoScalingGroupId": group["id"], "DesiredCapacity": 2}
    assert Tencent(sim, "another-key").refusal("ModifyDesiredCapacity", **resize) == "AuthFailure.SignatureFailure"
    assert truth(sim, group)["writes"] == []


# OCI


def oci_client(sim, kind=oci.container_engine.ContainerEngineClient, key=None):
    fake = sim.ok("GET", "/_sim/credentials")["oci"]
    config = {name: fake[name] for name in ("region", "tenancy", "user", "fingerprint")}
    config["key_content"] = fake["private_key_pem"]
    if key:
        form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        config["key_content"] = key.private_bytes(*form).decode()
    client = kind(config, service_endpoint=sim.url, retry_strategy=oci.retry.NoneRetryStrategy())
    return client, fake["compartment_id"]


def size(count):
    models = oci.container_engine.models
    return models.UpdateNodePoolDetails(node_config_details=models.UpdateNodePoolNodeConfigDetails(size=count))


def oci_refusal(call, *arguments, **options):
    with pytest.raises(oci.exceptions.ServiceError) as refused:
        call(*arguments, **options)
    return refused.value.status, refused.value.code


def test_oci_sdk_reads_resizes_and_removes(sim):
    (engine, _), group = oci_client(sim), create_group(sim, "oci", desired=2, labels={"a": "b"}, **SLOW_TO_LEAVE)
    read = engine.get_node_pool(group["id"])
    assert [(node.id, node.lifecycle_state) for node in read.data.nodes] == [(id, "ACTIVE") for id in group["members"]]
    assert (read.data.node_config_details.size, read.data.node_shape_config.memory_in_gbs) == (2, 8)
    assert [(label.key, label.value) for label in read.data.initial_node_labels] == [("a", "b")]

    etag = read.headers["etag"]
    work = engine.update_node_pool(group["id"], size(4), if_match=etag).headers["opc-work-request-id"]
    assert engine.get_work_request(work).data.status == "SUCCEEDED"
    assert oci_refusal(engine.update_node_pool, group["id"], size(3), if_match=etag) == (412, "NoEtagMatch")

    first, second = group["members"]
    engine.delete_node(group["id"], first, is_decrement_size=True)
    assert oci_refusal(engine.delete_node, group["id"], first, is_decrement_size=True) == (409, "IncorrectState")
    engine.delete_node(group["id"], second, is_decrement_size=False)
    assert (truth(sim, group)["desired"], len(truth(sim, group)["members"])) == (3, 3)


def test_oci_sdk_pages_and_sees_failures(sim):
    engine, compartment = oci_client(sim)
    failing = create_group(sim, "oci", launches={"fail": "no hosts"})
    engine.update_node_pool(failing["id"], size(1))
    [node] = engine.get_node_pool(failing["id"]).data.nodes
    assert (node.id, node.node_error.message) == (None, "no hosts")

    doomed = create_group(sim, "oci", desired=1, late_failure="drain timed out")
    work = engine.delete_node(doomed["id"], doomed["members"][0]).headers["opc-work-request-id"]
    assert engine.get_work_request(work).data.status == "FAILED"
    assert [error.message for error in engine.list_work_request_errors(compartment, work).data] == ["drain timed out"]

    pools = oci.pagination.list_call_get_all_results(engine.list_node_pools, compartment, limit=2).data
    existing = [group["id"] for group in sim.ok("GET", "/_sim/groups")["items"] if group["provider"] == "oci"]
    assert [pool.id for pool in pools] == existing
    assert sim.ok("GET", "/_sim/calls/ListNodePools")["count"] == 3

    compute, _ = oci_client(sim, oci.core.ComputeClient)
    shapes = {shape.shape: shape for shape in compute.list_shapes(compartment).data}
    assert (shapes["VM.Standard2.2"].ocpus, shapes["VM.GPU.A10.1"].gpus) == (2, 1)


def test_oci_refuses_a_wrong_signature_and_accepts_a_registered_key(sim):
    group, key = create_group(sim, "oci", desired=1), rsa.generate_private_key(65537, 2048)
    engine, _ = oci_client(sim, key=key)
    assert oci_refusal(engine.update_node_pool, group["id"], size(2)) == (401, "NotAuthenticated")
    assert truth(sim, group)["writes"] == []

    public = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    key_id = sim.ok("GET", "/_sim/calls/UpdateNodePool")["items"][0]["access_key_id"]
    sim.ok("POST", "/_sim/oci-keys", {"key_id": key_id, "public_key_pem": public.decode()})
    engine.update_node_pool(group["id"], size(2))
    assert truth(sim, group)["desired"] == 2


# AWS


def boto(sim, service):
    return boto3.client(service, endpoint_url=sim.url, config=Config(retries={"total_max_attempts": 1}))


def aws_refusal(call, **parameters):
    with pytest.raises(ClientError) as refused:
        call(**parameters)
    return refused.value.response["ResponseMetadata"]["HTTPStatusCode"], refused.value.response["Error"]["Code"]


def test_boto3_reads_instances_and_their_surroundings(sim):
    ec2 = boto(sim, "ec2")
    pages = ec2.get_paginator("describe_instances").paginate(PaginationConfig={"PageSize": 50})
    assert list(pages.search("Reservations[].Instances[].InstanceId")) == sim.ok("GET", "/_sim/instances")["ids"]

    note = 'R&D <"café">'
    id = sim.ok("POST", "/_sim/instances", {"tags": {"odd": note}, "public": True, "second_interface": True})["id"]
    [reservation] = ec2.describe_instances(Filters=[{"Name": "tag:odd", "Values": ["R&D*"]}])["Reservations"]
    [instance] = reservation["Instances"]
    assert (instance["InstanceId"], instance["Tags"]) == (id, [{"Key": "odd", "Value": note}])
    assert instance["State"] == {"Code": 16, "Name": "running"}
    assert instance["NetworkInterfaces"][0]["Association"]["PublicIp"] == instance["PublicIpAddress"]

    [subnet] = ec2.describe_subnets(SubnetIds=[instance["SubnetId"]])["Subnets"]
    [zone] = ec2.describe_availability_zones(ZoneNames=[subnet["AvailabilityZone"]])["AvailabilityZones"]
    assert zone["ZoneId"] == instance["Placement"]["AvailabilityZoneId"]
    regions = [region["RegionName"] for region in ec2.describe_regions()["Regions"]]
    assert regions == ["ap-south-1", "eu-west-1", zone["RegionName"], "us-west-2"]
    assert ec2.describe_vpcs(VpcIds=[instance["VpcId"]])["Vpcs"][0]["State"] == "available"
    [group] = instance["SecurityGroups"]
    assert ec2.describe_security_groups(GroupIds=[group["GroupId"]])["SecurityGroups"][0]["GroupName"] == "default"
    assert [tag["Value"] for tag in ec2.describe_tags(Filters=[{"Name": "key", "Values": ["odd"]}])["Tags"]] == [note]


def test_boto3_understands_the_refusals(sim):
    describe = boto(sim, "ec2").describe_instances
    unknown = ["i-00000000"]
    assert aws_refusal(describe, InstanceIds=unknown) == (400, "InvalidInstanceID.NotFound")
    assert aws_refusal(describe, InstanceIds=["i-XYZ"]) == (400, "InvalidInstanceID.Malformed")
    assert aws_refusal(describe, InstanceIds=unknown, MaxResults=5) == (400, "InvalidParameterCombination")
    assert aws_refusal(describe, Filters=[{"Name": "colour", "Values": ["red"]}]) == (400, "InvalidParameterValue")
    assert aws_refusal(describe, Filters=[{"Name": "tag:a", "Values": ["b"] * 201}]) == (400, "FilterLimitExceeded")
    assert aws_refusal(describe, DryRun=True) == (412, "DryRunOperation")

    sim.ok("POST", "/_sim/faults", {"action": "*", "fault": "throttle"})
    assert aws_refusal(describe) == (503, "RequestLimitExceeded")
    assert aws_refusal(boto(sim, "autoscaling").describe_auto_scaling_groups) == (400, "Throttling")
    assert aws_refusal(boto(sim, "ssm").get_parameter, Name="a") == (400, "ThrottlingException")


def test_boto3_reads_resizes_and_shrinks_a_group(sim):
    scaling, ec2, name = boto(sim, "autoscaling"), boto(sim, "ec2"), "équipe a/b"
    group = create_group(sim, "aws", name=name, desired=2, instance_type="g4dn.xlarge", **SLOW_TO_LEAVE)
    scaling.set_desired_capacity(AutoScalingGroupName=name, DesiredCapacity=3)
    first = group["members"][0]
    reply = scaling.terminate_instance_in_auto_scaling_group(InstanceId=first, ShouldDecrementDesiredCapacity=True)
    assert reply["Activity"]["StatusCode"] == "InProgress"
    [seen] = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"]
    assert seen["DesiredCapacity"] == 2
    assert [node["LifecycleState"] for node in seen["Instances"]] == ["Terminating", "InService", "InService"]
    [member] = scaling.describe_auto_scaling_instances(InstanceIds=[first])["AutoScalingInstances"]
    assert member["AutoScalingGroupName"] == name
    [instance] = ec2.describe_instances(InstanceIds=[first])["Reservations"][0]["Instances"]
    assert instance["State"]["Name"] == "shutting-down"

    template = seen["LaunchTemplate"]
    [version] = ec2.describe_launch_template_versions(
        LaunchTemplateId=template["LaunchTemplateId"], Versions=[template["Version"]]
    )["LaunchTemplateVersions"]
    [kind] = ec2.describe_instance_types(InstanceTypes=[version["LaunchTemplateData"]["InstanceType"]])["InstanceTypes"]
    assert (kind["VCpuInfo"]["DefaultVCpus"], kind["MemoryInfo"]["SizeInMiB"]) == (4, 16384)
    assert (kind["GpuInfo"]["Gpus"][0]["Count"], kind["ProcessorInfo"]["SupportedArchitectures"]) == (1, ["x86_64"])


def test_boto3_reads_mixed_policies_configurations_and_failed_launches(sim):
    scaling = boto(sim, "autoscaling")
    create_group(sim, "aws", name="heavy", desired=8, weight=4)
    create_group(sim, "aws", name="old", launch_source="configuration", instance_type="r5.large")
    heavy, old = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=["heavy", "old"])["AutoScalingGroups"]
    assert [node["WeightedCapacity"] for node in heavy["Instances"]] == ["4", "4"]
    assert heavy["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"][0]["InstanceType"] == "m5.large"
    reply = scaling.describe_launch_configurations(LaunchConfigurationNames=[old["LaunchConfigurationName"]])
    assert [configuration["InstanceType"] for configuration in reply["LaunchConfigurations"]] == ["r5.large"]
    latest = scaling.describe_scaling_activities(AutoScalingGroupName="gpu")["Activities"][0]
    assert latest["StatusCode"] == "Failed"
    assert "sufficient g4dn.xlarge capacity" in latest["StatusMessage"]


def test_boto3_reads_reservations_images_parameters_and_roles(sim):
    ec2, ssm = boto(sim, "ec2"), boto(sim, "ssm")
    [web] = ec2.describe_capacity_reservations(Filters=[{"Name": "tag:team", "Values": ["web"]}])[
        "CapacityReservations"
    ]
    assert (web["TotalInstanceCount"], web["AvailableInstanceCount"]) == (40, 28)

    def golden(**options):
        images = ec2.describe_images(Filters=[{"Name": "name", "Values": ["golden-x86*"]}], **options)["Images"]
        return [(image["Name"][-2:], "DeprecationTime" in image) for image in images]

    assert golden(Owners=["self"]) == [("v1", True), ("v2", False), ("v3", False)]
    assert golden()[-1] == ("v4", False)

    path = "/aws/service/eks/optimized-ami/1.33/amazon-linux-2023/arm64/standard/recommended/image_id"
    parameter = ssm.get_parameter(Name=path)["Parameter"]
    assert ec2.describe_images(ImageIds=[parameter["Value"]])["Images"][0]["Architecture"] == "arm64"
    both = ssm.get_parameters(Names=[parameter["ARN"], "/absent"])
    assert (both["Parameters"], both["InvalidParameters"]) == ([parameter], ["/absent"])
    with pytest.raises(ssm.exceptions.ParameterNotFound):
        ssm.get_parameter(Name="/absent")

    role = boto(sim, "sts").assume_role(RoleArn="arn:aws:iam::123456789012:role/reader", RoleSessionName="test")
    assert role["AssumedRoleUser"]["Arn"].endswith(":assumed-role/reader/test")
