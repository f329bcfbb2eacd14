"""Real EC2 clients get the same answers from the gateway as from the cloud behind it."""

import json
from datetime import UTC, datetime, timedelta
from unittest import mock

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from conftest import aws, eventually

TOKEN = "fake-token-of-discovery-0123456789"
CLIENT = '[clients.discovery]\ntoken_env = "DISCOVERY_TOKEN"'
KEYS = {"AWS_ACCESS_KEY_ID": "discovery", "AWS_SECRET_ACCESS_KEY": TOKEN}
UNKNOWN = "i-f0000000000000001"


def client(endpoint, key="discovery", secret=TOKEN, region="us-east-1", attempts=1, **options):
    config = Config(retries={"total_max_attempts": attempts, "mode": "standard"})
    keys = {"aws_access_key_id": key, "aws_secret_access_key": secret}
    return boto3.client("ec2", region, endpoint_url=endpoint, config=config, **keys, **options)


def outcome(ec2, method, **arguments):
    """The reply without its transport details, or the error's status and code."""
    try:
        reply = getattr(ec2, method)(**arguments)
    except ClientError as error:
        return error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]["Code"]
    del reply["ResponseMetadata"]
    return reply


@pytest.fixture(params=["sim", "moto"])
def cloud(request):
    server = request.getfixturevalue(request.param)
    if request.param == "moto":
        ec2 = client(server.url)
        image = ec2.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
        for team, count in [("web", 4), ("api", 1), ("web", 3), ("wé <&>", 2)]:
            tags = [{"ResourceType": "instance", "Tags": [{"Key": "team", "Value": team}]}]
            ec2.run_instances(ImageId=image, MinCount=count, MaxCount=count, TagSpecifications=tags)
    return server


@pytest.mark.parametrize("inventory", ["", 'inventory = "30s"'], ids=["direct", "inventory"])
def test_the_cli_and_boto3_give_identical_output(cloud, serve, inventory):
    gateway = serve(cloud, f"{inventory}\n{CLIENT}", env={"DISCOVERY_TOKEN": TOKEN})
    direct, through = client(cloud.url), client(f"{gateway.url}/ec2")
    ids = [i["InstanceId"] for r in direct.describe_instances()["Reservations"] for i in r["Instances"]]
    web = {"Name": "tag:team", "Values": ["w*"]}
    running = {"Name": "instance-state-name", "Values": ["pending", "running"]}

    for method, arguments in [
        ("describe_instances", {}),
        ("describe_instances", {"InstanceIds": ids[:7]}),
        ("describe_instances", {"InstanceIds": ids[:7], "Filters": [web]}),
        ("describe_instances", {"Filters": [web, running]}),
        ("describe_instances", {"Filters": [{"Name": "tag:team", "Values": ["nobody"]}]}),
        ("describe_instances", {"InstanceIds": [ids[0], UNKNOWN]}),
        ("describe_instances", {"InstanceIds": ids[:1], "MaxResults": 5}),
        ("describe_instances", {"DryRun": True}),
        ("describe_availability_zones", {}),
        ("describe_regions", {"RegionNames": ["us-east-1"]}),
        ("describe_subnets", {}),
        ("describe_vpcs", {}),
        ("describe_security_groups", {}),
        ("describe_tags", {}),
        ("describe_instance_types", {"InstanceTypes": ["m5.large"]}),
    ]:
        assert outcome(through, method, **arguments) == outcome(direct, method, **arguments), (method, arguments)

    assert len(direct.describe_regions()["Regions"]) > 1
    assert outcome(through, "describe_regions") == outcome(direct, "describe_regions", RegionNames=["us-east-1"])

    pages = list(through.get_paginator("describe_instances").paginate(PaginationConfig={"PageSize": 5}))
    assert len(pages) > 1
    assert [i["InstanceId"] for page in pages for r in page["Reservations"] for i in r["Instances"]] == ids

    for arguments in [
        ["describe-instances"],
        ["describe-instances", "--filters", json.dumps([web, running])],
        ["describe-instances", "--instance-ids", ids[3]],
        ["describe-availability-zones"],
    ]:
        assert aws(f"{gateway.url}/ec2/aws", "ec2", *arguments, env=KEYS) == aws(cloud.url, "ec2", *arguments)


def test_only_a_valid_signature_for_this_region_and_time_is_served(sim, serve):
    gateway = serve(sim, CLIENT, env={"DISCOVERY_TOKEN": TOKEN})
    endpoint = f"{gateway.url}/ec2/aws"
    sim.ok("DELETE", "/_sim/calls")

    tampered = client(endpoint)

    def swap_the_action(request, **_):
        request.body = request.body.replace("DescribeVpcs", "DescribeTags")

    tampered.meta.events.register("before-send", swap_the_action)
    for refused in [
        client(endpoint, secret=TOKEN + "x"),
        client(endpoint, key="stranger"),
        client(endpoint, key="stranger", secret=""),
        client(endpoint, region="eu-west-1"),
        tampered,
    ]:
        assert outcome(refused, "describe_vpcs") == (401, "AuthFailure")

    def signed(minutes_ago):
        then = datetime.now(UTC).replace(tzinfo=None) - timedelta(minutes=minutes_ago)
        with mock.patch("botocore.auth.get_current_datetime", return_value=then):
            return outcome(client(endpoint), "describe_vpcs")

    assert signed(16) == signed(-16) == (400, "RequestExpired")
    assert outcome(client(endpoint), "terminate_instances", InstanceIds=[UNKNOWN]) == (403, "UnauthorizedOperation")
    assert sim.ok("GET", "/_sim/calls/DescribeVpcs")["count"] == 0

    assert signed(14)["Vpcs"]
    assert outcome(client(endpoint + "/", aws_session_token="left-over"), "describe_vpcs")["Vpcs"]
    assert TOKEN not in gateway.log.read_text()


def test_a_clients_own_retries_ride_out_throttling(sim, serve):
    gateway = serve(sim, "max_attempts = 1")
    sim.ok("POST", "/_sim/faults", {"action": "DescribeInstances", "fault": "throttle", "times": 1})
    reply = client(f"{gateway.url}/ec2", attempts=10).describe_instances()
    assert reply["Reservations"] and reply["ResponseMetadata"]["RetryAttempts"] >= 1
    assert sim.ok("GET", "/_sim/calls/DescribeInstances")["count"] == 2


def test_prometheus_discovers_the_same_targets(sim, serve, launch, tmp_path):
    gateway = serve(sim, f'inventory = "30s"\n{CLIENT}', env={"DISCOVERY_TOKEN": TOKEN})

    def job(name, endpoint):
        discovery = {"region": "us-east-1", "endpoint": endpoint, "access_key": "discovery", "secret_key": TOKEN}
        filters = [{"name": "instance-state-name", "values": ["running"]}, {"name": "tag-key", "values": ["team"]}]
        return {
            "job_name": name,
            "ec2_sd_configs": [{**discovery, "filters": filters}],
            # Every target is dropped, so that none of the simulated addresses is ever contacted.
            "relabel_configs": [{"action": "drop", "source_labels": ["__address__"], "regex": ".*"}],
        }

    config = tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": [job("direct", sim.url), job("through", f"{gateway.url}/ec2")]}))
    options = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'data'}"]
    prometheus = launch("prometheus", *options, "--web.listen-address=127.0.0.1:{port}")

    def discovered():
        status, reply = prometheus.request("GET", "/api/v1/targets")
        if status != 200:
            return None
        assert reply["data"]["activeTargets"] == []
        jobs = {}
        for target in reply["data"]["droppedTargets"]:
            labels = target["discoveredLabels"]
            jobs.setdefault(labels.pop("job"), {})[labels["__meta_ec2_instance_id"]] = labels
        return len(jobs) == 2 and jobs

    jobs = eventually(discovered)
    assert jobs["through"] == jobs["direct"]
    assert len(jobs["direct"]) > 50
    assert all("__meta_ec2_availability_zone_id" in labels for labels in jobs["through"].values())
