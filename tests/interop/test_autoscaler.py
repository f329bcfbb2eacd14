"""Cluster Autoscaler's gRPC service, driven by grpcio against the real binary and the simulator."""

import re

import grpc
import pytest
from autoscaler_client import FORMS, RPCS
from autoscaler_world import World
from certificates import Authority
from conftest import eventually
from cryptography import x509
from grpc import StatusCode

RUNNING, CREATING, DELETING = 1, 2, 3
OUT_OF_CAPACITY, OTHER_ERROR = 1, 99
UNITS = {"": 1, "m": 0.001, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
TEMPLATE_TAG = "k8s.io/cluster-autoscaler/node-template"
GPU_LABELS = {"aws": "k8s.amazonaws.com/accelerator", "tencent": "cloud.tencent.com/tke-accelerator", "oci": ""}
# The type, region and zone of a new node
PLACES = {
    "aws": ("m5.large", "us-east-1", "us-east-1a"),
    "tencent": ("S5.MEDIUM8", "gz", "100003"),
    "oci": ("VM.Standard.E4.Flex", "iad", "US-ASHBURN-AD-1"),
}
FOREIGN_IDS = [
    "",
    "kind://docker/kind/kind-control-plane",
    "aws:///us-east-1a/i-0123456789abcdef0",
    "aws:///us-east-1a/0123abcd/fargate-ip-10-0-0-1.ec2.internal",
    "qcloud:///100003/ins-00000000",
    "ocid1.instance.oc1.iad.unknown",
    "fleetgate://unknown",
]

on_every_provider = pytest.mark.parametrize("provider", PLACES)


@pytest.fixture
def provider():
    return "aws"


@pytest.fixture
def world(sim, launch, tmp_path, provider):
    world = World(sim, launch, tmp_path, provider)
    yield world
    for client in world.clients:
        client.channel.close()


def refusal(call, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as refused:
        call(*arguments, **fields)
    return refused.value


def amounts(resources):
    parts = {name: re.fullmatch(r"([\d.]+)(\w*)", quantity.text) for name, quantity in resources.items()}
    return {name: float(part[1]) * UNITS[part[2]] for name, part in parts.items()}


def states(client, group):
    return {id: status.state for id, status in client.instances(group).items()}


def sizes_written(world, group):
    return [(write["desired_before"], write["desired_after"]) for write in world.truth(group)["writes"]]


def option_tags(provider, **options):
    prefix = "cluster-autoscaler" if provider == "oci" else TEMPLATE_TAG
    return {f"{prefix}/autoscaling-options/{name}": value for name, value in options.items()}


# Every RPC


@on_every_provider
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("transport", ["plaintext", "mutual-tls"])
def test_every_rpc(world, provider, form, transport):
    storage = f"{TEMPLATE_TAG}/resources/ephemeral-storage"
    storage = "cluster-autoscaler/node-ephemeral-storage" if provider == "oci" else storage
    options = option_tags(provider, scaledownutilizationthreshold="0.25", scaledownunneededtime="1h2m3s")
    busy = world.create(desired=2, min_size=1, max_size=9, terminate_delay_seconds=3600)
    empty = world.create(
        labels={"pool": "batch"}, taints={"dedicated": "batch:NoSchedule"}, tags={storage: "100Gi", **options}
    )
    strangers = world.provider_ids(world.create("green", desired=1))
    world.serve(blue=world.tls() if transport == "mutual-tls" else "")
    identity = world.authority.issue("anyone") if transport == "mutual-tls" else None
    client = world.offered(busy, empty, form=form, identity=identity)
    wait_for_every_template(world)

    calls = world.calls()
    check_groups(world, client, busy, empty, strangers)
    check_template(client.template(empty), provider)
    check_options(client, plain=busy, tuned=empty)
    check_gpus_and_prices(client, provider)
    client("Cleanup")
    assert client.size(busy) == 2
    assert world.calls() == calls

    check_writes(world, client, busy)
    assert world.truth(empty)["writes"] == []
    assert client.called == RPCS.keys()


def wait_for_every_template(world):
    """Those of other clusters' groups too, so that no call of the start is still to come."""
    path = "/v1/clouds/cloud/node-groups"
    eventually(lambda: all(group["instance_type"] for group in world.gateway.ok("GET", path)["items"]), 20)


def check_groups(world, client, busy, empty, strangers):
    client("Refresh")
    assert client.groups() == {busy: (1, 9), empty: (0, 100)}
    assert (client.size(busy), client.size(empty)) == (2, 0)
    nodes = world.provider_ids(busy)
    assert (states(client, busy), states(client, empty)) == (dict.fromkeys(nodes, RUNNING), {})
    assert not any(status.HasField("error") for status in client.instances(busy).values())
    for node in nodes:
        owner = client("NodeGroupForNode", node={"provider_id": node, "labels": {"a": "b"}}).group
        assert (owner.id, owner.min_size, owner.max_size) == (busy, 1, 9)
    assert [id for id in FOREIGN_IDS + strangers if client.owner(id)] == []


def check_template(node, provider):
    resources = {"cpu": 2, "memory": 8 * 2**30, "pods": 110, "ephemeral-storage": 100 * 2**30}
    assert {name: amount for name, amount in amounts(node.status.capacity).items() if amount} == resources
    assert amounts(node.status.allocatable) == amounts(node.status.capacity)
    instance_type, region, zone = PLACES[provider]
    labels = {
        "pool": "batch",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": instance_type,
        "topology.kubernetes.io/region": region,
        "topology.kubernetes.io/zone": zone,
    }
    assert {name: node.metadata.labels.get(name) for name in labels} == labels
    taints = [(taint.key, taint.value, taint.effect) for taint in node.spec.taints]
    assert taints == [("dedicated", "batch", "NoSchedule")]
    assert node.metadata.name and not node.spec.provider_id and not node.spec.unschedulable


def check_options(client, plain, tuned):
    defaults = {"utilization": 0.5, "gpu_utilization": 0.75, "zero_or_max": True, "ignore_daemon_sets": True}
    defaults |= {"unneeded": client.duration(600), "unready": client.duration(1200), "provision": client.duration(900)}
    assert not client("NodeGroupGetOptions", id=plain, defaults=defaults).HasField("options")
    # The autoscaler does not merge, so the reply must repeat the defaults that stay.
    expected = client.messages["Options"](**defaults | {"utilization": 0.25, "unneeded": client.duration(3723)})
    assert client("NodeGroupGetOptions", id=tuned, defaults=defaults).options == expected


def check_gpus_and_prices(client, provider):
    assert client("GPULabel").label == GPU_LABELS[provider]
    assert all(client("GetAvailableGPUTypes").types)
    hour = {"start": {"seconds": 1_800_000_000}, "end": {"seconds": 1_800_003_600}}
    assert refusal(client, "PricingNodePrice", node={"name": "a-node"}, **hour).code() == StatusCode.UNIMPLEMENTED
    assert refusal(client, "PricingPodPrice", pod=client.pod("a-pod"), **hour).code() == StatusCode.UNIMPLEMENTED


def check_writes(world, client, group):
    world.sim.ok("PATCH", f"/_sim/groups/{group}", {"launches": "stall"})
    leaving, staying = world.provider_ids(group)
    client("NodeGroupIncreaseSize", id=group, delta=3)
    assert (client.size(group), world.write_calls()) == (5, (1, 0))
    # A healthy placeholder is not listed yet.
    assert states(client, group) == {leaving: RUNNING, staying: RUNNING}

    client("NodeGroupDecreaseTargetSize", id=group, delta=-1)
    assert (client.size(group), world.write_calls()) == (4, (2, 0))

    for _ in range(2):
        client.delete(group, leaving)
        assert (client.size(group), world.write_calls()) == (3, (2, 1))
    assert states(client, group) == {leaving: DELETING, staying: RUNNING}

    # Only two are undelivered.
    client("NodeGroupDecreaseTargetSize", id=group, delta=-3)
    assert (client.size(group), world.write_calls()) == (1, (3, 1))
    assert sizes_written(world, group) == [(2, 5), (5, 4), (4, 3), (3, 1)]
    assert world.truth(group)["removals"] == [{"node": leaving.rsplit("/", 1)[-1], "cause": "named"}]


# Nodes and templates


@on_every_provider
@pytest.mark.parametrize("error_class", [OUT_OF_CAPACITY, OTHER_ERROR])
def test_failed_launches_are_placeholders_that_can_be_deleted(world, provider, error_class):
    if error_class == OUT_OF_CAPACITY:
        reason, code = "We currently do not have sufficient m5.large capacity.", None
    else:
        reason, code = "The image does not exist.", "InvalidParameter"
    group = world.create(desired=1, launches={"fail": reason}, launch_failure_code=code)
    [machine] = world.provider_ids(group)
    world.serve()
    client = world.offered(group)

    client("NodeGroupIncreaseSize", id=group, delta=2)
    eventually(lambda: len(client.instances(group)) == 3, 20)
    failed = client.instances(group)
    assert failed.pop(machine).state == RUNNING
    for id, status in failed.items():
        assert id.startswith("fleetgate://") and client.owner(id) == group
        assert (status.state, status.error.error_class) == (CREATING, error_class)
        assert status.error.code and reason in status.error.message

    first, second = failed
    for _ in range(2):
        client.delete(group, first)
        assert (client.size(group), client.instances(group).keys()) == (2, {machine, second})
    client.delete(group, first, second)
    assert (client.size(group), states(client, group)) == (1, {machine: RUNNING})
    assert sizes_written(world, group) == [(1, 3), (3, 2), (2, 1)]
    assert (world.write_calls(), world.truth(group)["removals"]) == ((3, 0), [])


@on_every_provider
def test_a_template_has_gpus_and_keeps_back_what_is_reserved(world, provider):
    instance_type, cpus, gib = {
        "aws": ("g4dn.xlarge", 4, 16),
        "tencent": ("GN7.2XLARGE32", 8, 32),
        "oci": ("VM.GPU.A10.1", 30, 240),
    }[provider]
    group = world.create(instance_type=instance_type)
    world.serve(blue='reserved = { cpu = "500m", memory = "1Gi" }')
    status = world.offered(group).template(group).status
    capacity = {"cpu": cpus, "memory": gib * 2**30, "pods": 110, "nvidia.com/gpu": 1}
    assert amounts(status.capacity).items() >= capacity.items()
    assert amounts(status.allocatable).items() >= (capacity | {"cpu": cpus - 0.5, "memory": (gib - 1) * 2**30}).items()


@pytest.mark.parametrize("provider", ["oci"])
def test_provider_ids_take_the_configured_prefix(world):
    group = world.create(desired=2)
    first, second = (f"oci://{id}" for id in world.provider_ids(group))
    world.serve(blue='provider_id_prefix = "oci://"')
    client = world.offered(group)
    assert (client.instances(group).keys(), client.owner(first)) == ({first, second}, group)
    client.delete(group, first)
    assert world.truth(group)["members"] == [second.removeprefix("oci://")]


@pytest.mark.parametrize("provider", ["tencent"])
def test_a_stopped_instance_is_neither_listed_nor_managed(world):
    group = world.create(desired=2, scaling_mode="WAKE_UP_STOPPED_SCALING")
    stopped, running = world.provider_ids(group)
    world.serve()
    client = world.offered(group)
    client.delete(group, stopped)
    assert [node["state"] for node in world.truth(group)["nodes"]] == ["stopped", "running"]
    world.gateway.ok("POST", "/v1/clouds/cloud/refresh")
    assert (client.size(group), states(client, group), client.owner(stopped)) == (1, {running: RUNNING}, "")


# Refusals


@on_every_provider
def test_refused_writes_give_their_cause_and_change_nothing(world):
    group, other = world.create(desired=1, min_size=1, max_size=3), world.create(desired=1)
    world.serve()
    client = world.offered(group, other)
    assert "maximum" in refusal(client, "NodeGroupIncreaseSize", id=group, delta=3).details()
    assert "minimum" in refusal(client.delete, group, *world.provider_ids(group)).details()
    [stranger] = world.provider_ids(group)
    assert stranger.rsplit("/", 1)[-1] in refusal(client.delete, other, stranger).details()
    for rpc, delta in [("IncreaseSize", 0), ("IncreaseSize", -1), ("DecreaseTargetSize", 1)]:
        assert refusal(client, f"NodeGroup{rpc}", id=other, delta=delta).code() == StatusCode.INVALID_ARGUMENT

    world.gateway.ok("POST", "/v1/freezes", {"cloud": "cloud", "node_group": group, "reason": "failover"})
    assert "failover" in refusal(client, "NodeGroupIncreaseSize", id=group, delta=1).details()
    assert (client.size(group), client.size(other), world.write_calls()) == (1, 1, (0, 0))


def test_writes_need_allow_writes(world):
    group = world.create()
    world.serve(allow_writes=False)
    assert "allow_writes" in refusal(world.offered(group), "NodeGroupIncreaseSize", id=group, delta=1).details()
    assert world.write_calls() == (0, 0)


# Mutual TLS


def test_only_certificates_of_the_authority_connect(world):
    group = world.create()
    world.serve(blue=world.tls())
    trusted = world.offered(group, identity=world.authority.issue("blue"))
    plaintext, no_certificate, another_authority = None, (), Authority().issue("blue")
    for identity in (plaintext, no_certificate, another_authority):
        refused = refusal(world.client(identity=identity), "NodeGroupIncreaseSize", id=group, delta=1)
        assert refused.code() == StatusCode.UNAVAILABLE
    assert (trusted.size(group), world.write_calls()) == (0, (0, 0))


def test_autoscalers_on_one_port_are_told_apart_by_their_certificates(world):
    names = {"blue": "blue", "green": "green.example", "red": "spiffe://example/red"}
    identities = {
        "blue": world.authority.issue("blue"),
        "green": world.authority.issue("someone", x509.DNSName("other.example"), x509.DNSName(names["green"])),
        "red": world.authority.issue("someone", x509.UniformResourceIdentifier(names["red"])),
    }
    groups, tls = {name: world.create(name, desired=1) for name in names}, world.tls()
    world.serve(**{name: f'{tls}certificate_name = "{names[name]}"' for name in names})
    clients = {name: world.offered(groups[name], identity=identities[name]) for name in names}

    blue, theirs = clients["blue"], groups["green"]
    [node] = world.provider_ids(theirs)
    assert (blue.owner(node), clients["green"].owner(node)) == ("", theirs)
    for rpc in ("NodeGroupTargetSize", "NodeGroupNodes", "NodeGroupTemplateNodeInfo"):
        assert refusal(blue, rpc, id=theirs).code() == StatusCode.NOT_FOUND
    assert refusal(blue, "NodeGroupIncreaseSize", id=theirs, delta=1).code() == StatusCode.NOT_FOUND
    assert refusal(blue.delete, theirs, node).code() == StatusCode.NOT_FOUND
    refusal(blue.delete, groups["blue"], node)

    unknown = world.client(identity=world.authority.issue("yellow", x509.DNSName("yellow.example")))
    assert {refusal(unknown, rpc).code() for rpc in RPCS} == {StatusCode.PERMISSION_DENIED}
    assert world.write_calls() == (0, 0)

    clients["green"]("NodeGroupIncreaseSize", id=theirs, delta=1)
    [operation] = world.gateway.ok("GET", "/v1/operations?state=applied")["items"]
    assert (operation["client"], world.truth(theirs)["desired"]) == ("green", 2)
