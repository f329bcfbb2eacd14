"""The simulator, and a gateway that serves one autoscaler on one of its clouds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from certificates import Authority
from processes import Api, Processes, free_address

PROVIDERS = ("aws", "tencent", "oci")
OWNER_TAG = "driven-by"
DELAYS = {"launch_delay_seconds": 2, "boot_delay_seconds": 3, "terminate_delay_seconds": 2}


@dataclass(frozen=True)
class Group:
    """A simulated group, whose nodes have 2 CPUs and 8 GiB. A taint is `key: "value:Effect"`."""

    sim: Api
    provider: str
    id: str
    labels: dict[str, str]
    taints: dict[str, str]

    @classmethod
    def create(cls, sim: Api, provider: str, name: str, labels: dict[str, str], taints: dict[str, str]) -> "Group":
        spec = {"provider": provider, "name": name, "labels": labels, "taints": taints, "tags": {OWNER_TAG: "it"}}
        return cls(sim, provider, sim.call("POST", "/_sim/groups", {**spec, **DELAYS})["id"], labels, taints)

    def truth(self) -> Any:
        return self.sim.call("GET", f"/_sim/groups/{self.id}")

    def run_out_of_capacity(self) -> None:
        reason = "We currently do not have sufficient m5.large capacity in the Availability Zone you requested."
        launches = {"fail": reason if self.provider == "aws" else "Out of host capacity."}
        self.sim.call("PATCH", f"/_sim/groups/{self.id}", {"launches": launches})


def start_simulator(processes: Processes, binary: Path) -> Api:
    address = free_address()
    processes.start("simulator", binary, "sim", "--listen", address, "--instances", "1")
    # It prints its address once the sample world is complete.
    processes.until("the simulator is ready", lambda: f"http://{address}" in processes.log("simulator").read_text())
    return Api(f"http://{address}")


def credentials(processes: Processes, sim: Api, provider: str) -> dict[str, str]:
    """The cloud's settings that name its fake account."""
    if provider == "aws":
        return {"region": "us-east-1"}
    fake = sim.call("GET", "/_sim/credentials")[provider]
    if provider == "tencent":
        profile = f"[default]\nsecret_id={fake['secret_id']}\nsecret_key={fake['secret_key']}\n"
        return {"region": fake["region"], "credentials_file": str(processes.write("tencent", profile))}
    key = processes.write("oci.key", fake["private_key_pem"])
    profile = "".join(f"{name}={fake[name]}\n" for name in ("user", "tenancy", "fingerprint", "region"))
    config = processes.write("oci", f"[DEFAULT]\n{profile}key_file={key}\n")
    return {"config_file": str(config), "compartment_id": fake["compartment_id"]}


def start_gateway(processes: Processes, binary: Path, sim: Api, provider: str, tls: bool) -> dict[str, str]:
    """Its timing is the default. Returns the autoscaler's cloud config."""
    address, client = free_address(), {"address": free_address()}
    cloud = {"provider": provider, "endpoint": sim.url, **credentials(processes, sim, provider)}
    lines = [
        "[clouds.cloud]",
        *(f"{key} = {json.dumps(value)}" for key, value in cloud.items()),
        "allow_writes = true",
        f'discover_tags = {{ {OWNER_TAG} = "*" }}',
        "[autoscalers.real]",
        'cloud = "cloud"',
        f'listen = "{client["address"]}"',
    ]
    if tls:
        authority = Authority(processes.folder / "gateway-tls")
        server, own = authority.server(), authority.client("real")
        files = f'cert_file = "{server.cert}", key_file = "{server.key}", client_ca_file = "{authority.own.cert}"'
        lines += ['certificate_name = "real"', f"tls = {{ {files} }}"]
        client |= {"cert": str(own.cert), "key": str(own.key), "cacert": str(authority.own.cert)}
    config = processes.write("fleetgate.toml", "\n".join(lines))
    processes.start("gateway", binary, "serve", "--config", config, "--listen", address)
    processes.until("the gateway is ready", lambda: Api(f"http://{address}").answers("/readyz"))
    return client
