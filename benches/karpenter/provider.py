"""The calls of Karpenter's start and its instance provider. An error that outlasts the retries ends the run."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable

from .batcher import Batcher
from .ec2 import Ec2, Ec2Error, Params, States, numbered, texts

LIVE = ("instance-state-name", ["pending", "running", "stopping", "stopped", "shutting-down"])
POOL_TAG, CLASS_TAG, CLUSTER_TAG = "karpenter.sh/nodepool", "karpenter.k8s.aws/ec2nodeclass", "eks:eks-cluster-name"
IMAGE = "ami-0123456789abcdef0"

Describe = Callable[[Params], Awaitable[States]]


def filters(*pairs: tuple[str, list[str]]) -> dict[str, str]:
    params: dict[str, str] = {}
    for number, (name, values) in enumerate(pairs, 1):
        params |= {f"Filter.{number}.Name": name, **numbered(f"Filter.{number}.Value", values)}
    return params


def tags(prefix: str, pairs: Params) -> dict[str, str]:
    params: dict[str, str] = {}
    for number, (key, value) in enumerate(pairs.items(), 1):
        params |= {f"{prefix}.{number}.Key": key, f"{prefix}.{number}.Value": value}
    return params


def fleet(cluster: str, count: int) -> dict[str, str]:
    own = {POOL_TAG: "default", CLASS_TAG: "default", CLUSTER_TAG: cluster, f"kubernetes.io/cluster/{cluster}": "owned"}
    return {
        "Type": "instant",
        "ClientToken": str(uuid.uuid4()),
        "LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateName": f"karpenter.k8s.aws/{cluster}",
        "LaunchTemplateConfigs.1.LaunchTemplateSpecification.Version": "$Latest",
        "LaunchTemplateConfigs.1.Overrides.1.InstanceType": "m5.large",
        "TargetCapacitySpecification.DefaultTargetCapacityType": "on-demand",
        "TargetCapacitySpecification.TotalTargetCapacity": str(count),
        "TagSpecification.1.ResourceType": "instance",
        **tags("TagSpecification.1.Tag", own),
    }


async def dry_run(ec2: Ec2, action: str, params: Params) -> None:
    try:
        await ec2.call(action, {**params, "DryRun": "true"})
    except Ec2Error as error:
        if error.code == "DryRunOperation":
            return
        raise
    raise RuntimeError(f"a dry {action} was answered as a real one")


async def probe(ec2: Ec2, cluster: str) -> None:
    await dry_run(ec2, "DescribeInstanceTypes", {})
    for action in ("DescribeInstanceTypes", "DescribeSubnets", "DescribeSecurityGroups"):
        await ec2.call(action, {})
    template = {"LaunchTemplateName": f"karpenter.k8s.aws/{cluster}", "LaunchTemplateData.ImageId": IMAGE}
    await ec2.call("CreateLaunchTemplate", {**template, "ClientToken": str(uuid.uuid4())})
    await dry_run(ec2, "CreateFleet", fleet(cluster, 1))
    await dry_run(ec2, "RunInstances", {"ImageId": IMAGE, "MinCount": "1", "MaxCount": "1"})


async def create_fleet(ec2: Ec2, cluster: str, count: int) -> list[str]:
    return [
        item for item in texts(await ec2.call("CreateFleet", fleet(cluster, count)), "item") if item.startswith("i-")
    ]


class Provider:
    def __init__(self, tasks: asyncio.TaskGroup, cluster: str, ec2: Ec2, describe: Describe) -> None:
        self.cluster, self.ec2, self.describe = cluster, ec2, describe
        # Karpenter's own cache, which only its drift check believes.
        self.known: set[str] = set()
        self.launches = Batcher(tasks, self.launch_batch, idle_seconds=0.035, max_items=1000)
        self.lookups = Batcher(tasks, self.look_up_batch, idle_seconds=0.1, max_items=500)
        self.terminations = Batcher(tasks, self.terminate_batch, idle_seconds=0.1, max_items=500)

    async def launch_batch(self, requests: list[None]) -> list[str]:
        return await create_fleet(self.ec2, self.cluster, len(requests))

    async def look_up_batch(self, ids: list[str]) -> list[str | None]:
        async def ask(some: list[str]) -> States:
            return await self.describe({**numbered("InstanceId", some), **filters(LIVE)})

        states = await ask(ids)
        # Whatever a batch leaves out is asked for alone, also after a batch of one.
        for alone in await asyncio.gather(*(ask([instance]) for instance in set(ids) - set(states))):
            states |= alone
        return [states.get(instance) for instance in ids]

    async def terminate_batch(self, ids: list[str]) -> list[None]:
        await self.ec2.call("TerminateInstances", numbered("InstanceId", ids))
        return [None] * len(ids)

    async def get(self, instance: str) -> str | None:
        """Its state, or nothing if it is gone."""
        if state := await self.lookups.add(instance):
            self.known.add(instance)
        return state

    async def list_all(self) -> None:
        own = filters(("tag-key", [POOL_TAG]), ("tag-key", [CLASS_TAG]), (f"tag:{CLUSTER_TAG}", [self.cluster]), LIVE)
        self.known = set(await self.describe({**own, "MaxResults": "1000"}))

    async def tag(self, instance: str) -> None:
        names = {"Name": f"node-{instance}", "karpenter.sh/nodeclaim": f"default-{instance}"}
        await self.ec2.call("CreateTags", {"ResourceId.1": instance, **tags("Tag", names)})

    async def delete(self, instance: str) -> bool:
        """Whether it is still there."""
        state = await self.get(instance)
        if state not in (None, "shutting-down"):
            await self.terminations.add(instance)
        return state is not None
