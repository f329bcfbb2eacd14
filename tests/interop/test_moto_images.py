"""Selection of images by name, tags and SSM parameter, against moto's EC2 and SSM."""

import boto3
import pytest
from conftest import eventually

CLOUD = "/v1/clouds/aws"


@pytest.fixture
def ec2(moto):
    return boto3.client("ec2", endpoint_url=moto.url)


@pytest.fixture
def bake(ec2):
    """Makes an image of this account from an instance, since moto's RegisterImage drops the architecture."""
    base = ec2.describe_images(Owners=["amazon"], Filters=[{"Name": "architecture", "Values": ["x86_64"]}])["Images"][0]
    instance = ec2.run_instances(ImageId=base["ImageId"], MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]

    def make(name, **tags):
        image = ec2.create_image(InstanceId=instance, Name=name)["ImageId"]
        if tags:
            ec2.create_tags(Resources=[image], Tags=[{"Key": key, "Value": value} for key, value in tags.items()])
        return image

    return make


def resolve(gateway, *terms):
    return gateway.ok("POST", f"{CLOUD}/images/resolve", {"terms": terms})


def ids(items):
    return [item["id"] for item in items]


def test_a_name_selects_the_newest_and_explains_the_other(moto, bake, serve):
    older, newer = bake("web-node-1"), bake("web-node-2")
    bake("api-node-3")
    resolved = resolve(serve(moto), {"name": "web-node-*"})
    assert (ids(resolved["items"]), ids(resolved["candidates"])) == ([newer], [older])
    assert resolved["items"][0]["requirements"] == [
        {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}
    ]
    assert resolved["candidates"][0]["lost_to"] == newer


def test_every_tag_must_match_although_moto_keeps_only_the_last_tag_key_filter(moto, bake, serve):
    both = bake("both", release="1", team="web")
    only_team = bake("team-only", team="api")
    gateway = serve(moto)
    assert ids(resolve(gateway, {"tags": {"team": "api"}})["items"]) == [only_team]
    resolved = resolve(gateway, {"tags": {"release": "*", "team": "*"}})
    assert (ids(resolved["items"]), resolved["candidates"]) == ([both], [])


def test_a_parameter_selects_its_image_and_other_values_stay_hidden(moto, bake, serve):
    image = bake("web-node")
    ssm = boto3.client("ssm", endpoint_url=moto.url)
    ssm.put_parameter(Name="/images/web", Value=image, Type="String")
    ssm.put_parameter(Name="/secrets/db", Value="hunter2", Type="SecureString")
    resolved = resolve(serve(moto), *({"ssm_parameter": name} for name in ["/images/web", "/secrets/db", "/none"]))
    assert ids(resolved["items"]) == [image]
    assert resolved["skipped"] == [
        "SSM parameter /none does not exist",
        "SSM parameter /secrets/db does not hold an image id",
    ]


def test_a_node_class_becomes_ready_with_both_of_its_pins(moto, bake, serve):
    pins = [bake("one"), bake("two")]
    gateway = serve(moto)
    gateway.ok("PUT", f"{CLOUD}/node-classes/web", {"amiSelectorTerms": [{"id": pin} for pin in pins]})
    amis = eventually(lambda: gateway.ok("GET", f"{CLOUD}/node-classes/web")["status"]["amis"])
    assert sorted(ids(amis)) == sorted(pins)
