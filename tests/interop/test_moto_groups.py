"""A group made with the AWS CLI in moto is read, grown and shrunk through the gateway."""

from urllib.parse import quote

import pytest
from conftest import aws

NAME = "web workers"
GROUP = f"/v1/clouds/aws/node-groups/{quote(NAME)}"
TEMPLATE_TAG = "k8s.io/cluster-autoscaler/node-template"


def create_group(moto, source):
    image = aws(moto.url, "ec2", "describe-images", "--owners", "amazon")["Images"][0]["ImageId"]
    if source == "template":
        data = f"ImageId={image},InstanceType=m5.large"
        aws(moto.url, "ec2", "create-launch-template", "--launch-template-name=web", f"--launch-template-data={data}")
        launch = "--launch-template=LaunchTemplateName=web,Version=$Latest"
    else:
        launch = "--launch-configuration-name=web"
        aws(
            moto.url,
            "autoscaling",
            "create-launch-configuration",
            launch,
            f"--image-id={image}",
            "--instance-type=m5.large",
        )
    sizes = ["--min-size=1", "--max-size=6", "--desired-capacity=2", "--availability-zones=us-east-1a"]
    tags = ["--tags", "Key=scale,Value=yes", f"Key={TEMPLATE_TAG}/label/team,Value=web"]
    aws(
        moto.url, "autoscaling", "create-auto-scaling-group", f"--auto-scaling-group-name={NAME}", launch, *sizes, *tags
    )


def in_moto(moto):
    (group,) = aws(moto.url, "autoscaling", "describe-auto-scaling-groups")["AutoScalingGroups"]
    return group["DesiredCapacity"], sorted(instance["InstanceId"] for instance in group["Instances"])


@pytest.mark.parametrize("source", ["template", "configuration"])
def test_a_group_is_read_grown_and_shrunk(moto, serve, source):
    create_group(moto, source)
    gateway = serve(moto, 'allow_writes = true\ndiscover_tags = { scale = "*" }\ntimeout = "60s"')

    (group,) = gateway.ok("GET", "/v1/clouds/aws/node-groups")["items"]
    assert (group["id"], group["min_size"], group["target_size"], group["max_size"]) == (NAME, 1, 2, 6)
    nodes = gateway.ok("GET", f"{GROUP}/nodes")["items"]
    assert (2, [node["id"] for node in nodes]) == in_moto(moto)
    provider_id = quote(nodes[0]["provider_id"], safe="")
    assert gateway.ok("GET", f"/v1/clouds/aws/instances/{provider_id}/node-group")["id"] == NAME
    template = gateway.ok("GET", f"{GROUP}/template")
    assert (template["instance_type"], template["cpu"], template["memory_mib"]) == ("m5.large", 2, 8192)
    assert template["labels"]["team"] == "web"

    for _ in range(2):
        grown = gateway.ok("POST", f"{GROUP}/increase", {"delta": 2}, headers={"Idempotency-Key": "grow"})
        assert (grown["state"], grown["target_size"]) == ("applied", 4)
    desired, members = in_moto(moto)
    assert (desired, len(members)) == (4, 4)

    # moto checks no bounds and fails on a repeated termination, so these answers are the gateway's own.
    assert gateway.request("POST", f"{GROUP}/increase", {"delta": 3})[1]["code"] == "above-max-size"
    assert gateway.request("PUT", f"{GROUP}/target-size", {"target_size": 3})[1]["code"] == "would-remove-nodes"
    for outcome in ["removed", "already-leaving"]:
        removal = gateway.ok("POST", f"{GROUP}/remove-nodes", {"ids": members[:2]})
        assert [node["outcome"] for node in removal["nodes"]] == [outcome] * 2
    assert in_moto(moto) == (2, members[2:])
    assert gateway.ok("GET", f"{GROUP}/target-size", headers={"Cache-Control": "no-cache"})["target_size"] == 2
