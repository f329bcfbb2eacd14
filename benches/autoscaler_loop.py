"""One simulated Cluster Autoscaler: the calls of its loop, each with the reply that it must get."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from grpc_client import Channel, Request, field, items

SERVICE = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"
LOOP_SECONDS = 10
LOOPS_PER_NODE_LISTING = 12
OPTIONS_PER_NODE = 2
SIZES_PER_GROUP = 3
FOREIGN_NODES = 5
LOOKUPS_PER_FOREIGN_NODE = 7

DEFAULTS = field(1, 0.5) + field(2, 0.5) + b"".join(field(number, field(1, 600)) for number in (8, 9, 10))
# A request carries all of a node's labels and annotations; these make it about 1 KB.
LABELS = b"".join(
    field(3, field(1, f"node.example.com/label-{number}") + field(2, "an-ordinary-value")) for number in range(20)
)


@dataclass(frozen=True)
class Group:
    id: str
    provider_ids: list[str]
    has_options: bool


@dataclass(frozen=True)
class Call:
    rpc: str
    request: Request
    is_right: Callable[[bytes], bool]


def call(rpc: str, message: bytes, is_right: Callable[[bytes], bool]) -> Call:
    return Call(rpc, Request(f"{SERVICE}/{rpc}", message), is_right)


def count(message: bytes) -> int:
    return sum(1 for _ in items(message))


def list_groups(groups: list[Group]) -> Call:
    return call("NodeGroups", b"", lambda reply: count(reply) == len(groups))


def list_nodes(group: Group) -> Call:
    return call("NodeGroupNodes", field(1, group.id), lambda reply: count(reply) == len(group.provider_ids))


def find_group(provider_id: str, group: Group | None) -> Call:
    node = field(1, field(1, provider_id) + field(2, "ip-10-0-0-1.ec2.internal") + LABELS)
    if group is None:
        return call("NodeGroupForNode", node, lambda reply: not any(items(reply)))
    id = field(1, group.id)
    return call("NodeGroupForNode", node, lambda reply: id in reply)


def about(group: Group) -> list[Call]:
    id, nodes = field(1, group.id), len(group.provider_ids)
    size = field(1, nodes) if nodes else b""
    options = call("NodeGroupGetOptions", id + field(2, DEFAULTS), lambda reply: bool(reply) == group.has_options)
    return [
        *([] if nodes else [call("NodeGroupTemplateNodeInfo", id, lambda reply: b"m5.large" in reply)]),
        *[call("NodeGroupTargetSize", id, lambda reply: reply == size)] * SIZES_PER_GROUP,
        *(find_group(provider_id, group) for provider_id in group.provider_ids),
        *[options] * (OPTIONS_PER_NODE * nodes),
    ]


def one_loop(groups: list[Group]) -> list[Call]:
    foreign = [find_group(f"aws:///us-east-1a/i-{number:017x}", None) for number in range(FOREIGN_NODES)]
    return [
        call("Refresh", b"", lambda reply: not reply),
        list_groups(groups),
        *foreign * LOOKUPS_PER_FOREIGN_NODE,
        *(each for group in groups for each in about(group)),
    ]


def until_offered(port: int, groups: list[Group]) -> None:
    listing, deadline = list_groups(groups), time.monotonic() + 300
    with closing(Channel(port)) as channel:
        while not listing.is_right(channel.call(listing.request)[0]):
            if time.monotonic() > deadline:
                raise RuntimeError("the groups were never all offered")
            time.sleep(0.2)


def play(port: int, groups: list[Group], start: float, loops: range) -> tuple[dict[str, list[float]], float]:
    """Returns each RPC's times in milliseconds, and the most seconds from when a loop was due to its end."""
    calls, listings = one_loop(groups), [list_nodes(group) for group in groups]
    times, longest = defaultdict[str, list[float]](list), 0.0
    with closing(Channel(port)) as channel:
        for loop in loops:
            due = start + (loop - loops.start) * LOOP_SECONDS
            time.sleep(max(0, due - time.monotonic()))
            for each in calls if loop % LOOPS_PER_NODE_LISTING else calls + listings:
                reply, seconds = channel.call(each.request)
                if not each.is_right(reply):
                    raise RuntimeError(f"a wrong reply to {each.rpc}: {reply[:200]!r}")
                times[each.rpc].append(seconds * 1000)
            longest = max(longest, time.monotonic() - due)
        # Handing back the times is work, which would delay the last loops of others.
        time.sleep(max(0, due + 2 * LOOP_SECONDS - time.monotonic()))
    return dict(times), longest
