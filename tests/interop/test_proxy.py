"""boto3 writes through the TLS proxy, to a simulator that checks boto3's own signatures."""

import os
from ipaddress import ip_address
from unittest import mock

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from certificates import Authority
from conftest import eventually
from cryptography import x509

HOST = "ec2.example.test"
TOKEN = "fake-token-of-the-tool-0123456789"
KEY, SECRET = "FAKE-KEY-OF-THE-TOOL", "fake-secret-of-the-tool"
LAUNCH = {"ImageId": "ami-0123456789abcdef0", "InstanceType": "m5.large", "MinCount": 1, "MaxCount": 1}
SETTINGS = f"""
allow_writes = true
proxy = {{ hosts = ["{HOST}"] }}
[clients.tool]
token_env = "TOOL_TOKEN"
role = "write"
"""

# boto3 does not verify the certificate of a proxy for an http:// endpoint.
pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


@pytest.fixture
def connect(sim, serve, tmp_path):
    """Starts a gateway, and makes clients of its proxy. They keep the SDK's retries."""
    key_pem, certificate = Authority().issue("gateway", x509.IPAddress(ip_address("127.0.0.1")))
    (tmp_path / "key.pem").write_bytes(key_pem)
    (tmp_path / "cert.pem").write_bytes(certificate)
    sim.ok("POST", "/_sim/aws-keys", {"key_id": KEY, "secret": SECRET})
    tls = 'tls = { cert_file = "cert.pem", key_file = "key.pem" }'
    address = serve(sim, SETTINGS, env={"TOOL_TOKEN": TOKEN}, top=tls).url.removeprefix("http://")

    def client(key=KEY, secret=SECRET, token=TOKEN):
        variables = {"AWS_ENDPOINT_URL_EC2": f"http://{HOST}", "HTTP_PROXY": f"https://tool:{token}@{address}"}
        with mock.patch.dict(os.environ, variables):
            return boto3.Session(key, secret).client("ec2", config=Config(retries={"mode": "standard"}))

    return client


def calls(sim, action):
    return sim.ok("GET", f"/_sim/calls/{action}")["items"]


def instance_ids(sim):
    return set(sim.ok("GET", "/_sim/instances")["ids"])


def refusal(method, **arguments):
    """The status, the code, and how often boto3 tried again."""
    with pytest.raises(ClientError) as raised:
        method(**arguments)
    details = raised.value.response["ResponseMetadata"]
    return details["HTTPStatusCode"], raised.value.response["Error"]["Code"], details["RetryAttempts"]


def wait(ec2, waiter, **arguments):
    ec2.get_waiter(waiter).wait(**arguments, WaiterConfig={"Delay": 0.2, "MaxAttempts": 100})


def test_waiters_follow_an_instance_and_a_volume_while_ec2_lags(sim, connect):
    sim.ok("PATCH", "/_sim/switches/ec2", {"read_lag_seconds": 1, "boot_seconds": 0.5, "stop_seconds": 0.5})
    ec2 = connect()
    tagged = [{"Name": "tag:owner", "Values": ["wé <&> +"]}]
    # Cached from here on, so that only knowledge of the writes can correct it.
    assert ec2.describe_instances(Filters=tagged)["Reservations"] == []

    [instance] = ec2.run_instances(**LAUNCH)["Instances"]
    ids = [instance["InstanceId"]]
    wait(ec2, "instance_running", InstanceIds=ids)
    ec2.create_tags(Resources=ids, Tags=[{"Key": "owner", "Value": "wé <&> +"}])
    wait(ec2, "instance_exists", Filters=tagged)

    ec2.stop_instances(InstanceIds=ids)
    wait(ec2, "instance_stopped", InstanceIds=ids)
    ec2.start_instances(InstanceIds=ids)
    wait(ec2, "instance_running", InstanceIds=ids)

    volume = ec2.create_volume(AvailabilityZone=instance["Placement"]["AvailabilityZone"], Size=8)["VolumeId"]
    wait(ec2, "volume_available", VolumeIds=[volume])
    ec2.attach_volume(VolumeId=volume, InstanceId=ids[0], Device="/dev/sdf")
    wait(ec2, "volume_in_use", VolumeIds=[volume])
    eventually(lambda: volume in volumes_of(ec2, ids), seconds=8)
    # This names no instance.
    ec2.detach_volume(VolumeId=volume)
    wait(ec2, "volume_available", VolumeIds=[volume])
    eventually(lambda: volume not in volumes_of(ec2, ids), seconds=8)
    ec2.delete_volume(VolumeId=volume)
    wait(ec2, "volume_deleted", VolumeIds=[volume])

    ec2.terminate_instances(InstanceIds=ids)
    wait(ec2, "instance_terminated", InstanceIds=ids)
    wait(ec2, "instance_terminated", Filters=tagged)

    writes = [f"{verb}Instances" for verb in ("Run", "Stop", "Start", "Terminate")]
    writes += [f"{verb}Volume" for verb in ("Create", "Attach", "Detach", "Delete")]
    for action in [*writes, "CreateTags"]:
        [call] = calls(sim, action)
        assert (call["access_key_id"], call["host"], call["status"]) == (KEY, HOST, 200), action
        assert "proxy-authorization" not in call["header_names"]


def volumes_of(ec2, ids):
    [instance] = ec2.describe_instances(InstanceIds=ids)["Reservations"][0]["Instances"]
    return [mapping["Ebs"]["VolumeId"] for mapping in instance["BlockDeviceMappings"]]


def test_every_dry_run_reaches_ec2_as_the_caller(sim, connect):
    ec2, before = connect(), instance_ids(sim)
    for action, method, arguments in [
        ("RunInstances", ec2.run_instances, LAUNCH),
        ("DescribeInstances", ec2.describe_instances, {}),
        ("DescribeInstanceTypes", ec2.describe_instance_types, {}),
    ]:
        for _ in range(2):
            assert refusal(method, DryRun=True, **arguments) == (412, "DryRunOperation", 0)
        assert [call["access_key_id"] for call in calls(sim, action) if "DryRun" in call["params"]] == [KEY, KEY]
    assert instance_ids(sim) == before


def test_wrong_credentials_launch_nothing(sim, connect):
    before = instance_ids(sim)
    stranger = {"key": "FAKE-KEY-OF-A-STRANGER", "secret": "fake-secret-of-a-stranger"}
    account = {"key_id": stranger["key"], "secret": stranger["secret"], "account": "999999999999"}
    sim.ok("POST", "/_sim/aws-keys", account)

    for ec2, status in [(connect(token="fake-token-of-nobody-0123456789"), 407), (connect(**stranger), 401)]:
        assert refusal(ec2.run_instances, **LAUNCH) == (status, "AuthFailure", 0)
        assert refusal(ec2.describe_instances) == (status, "AuthFailure", 0)
    assert calls(sim, "RunInstances") == []

    # Only EC2 can tell that a secret is wrong.
    assert refusal(connect(secret="fake-wrong-secret").run_instances, **LAUNCH) == (401, "AuthFailure", 0)
    assert [(call["access_key_id"], call["status"]) for call in calls(sim, "RunInstances")] == [(KEY, 401)]
    assert instance_ids(sim) == before


def test_after_a_lost_reply_boto3_repeats_only_what_is_safe(sim, connect):
    ec2, before = connect(), instance_ids(sim)
    for action in ("RunInstances", "AssignPrivateIpAddresses"):
        sim.ok("POST", "/_sim/faults", {"action": action, "fault": "drop_reply", "times": 1})

    [instance] = ec2.run_instances(**LAUNCH)["Instances"]
    first, second = calls(sim, "RunInstances")
    assert first["params"]["ClientToken"] == second["params"]["ClientToken"]
    assert instance_ids(sim) - before == {instance["InstanceId"]}

    def interface():
        [reservation] = ec2.describe_instances(InstanceIds=[instance["InstanceId"]])["Reservations"]
        return reservation["Instances"][0]["NetworkInterfaces"][0]

    one_more = {"NetworkInterfaceId": interface()["NetworkInterfaceId"], "SecondaryPrivateIpAddressCount": 1}
    status, _, retries = refusal(ec2.assign_private_ip_addresses, **one_more)
    assert (status, retries, len(calls(sim, "AssignPrivateIpAddresses"))) == (400, 0, 1)
    assert len(interface()["PrivateIpAddresses"]) == 2
