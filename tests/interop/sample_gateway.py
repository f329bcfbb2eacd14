"""A gateway with one admin client on all three simulated clouds, holding the things that the API's examples name."""

from conftest import eventually

TOKEN = "token-of-the-contract-tests"
INSTANCE = "i-0123456789abcdef0"
RESERVATION = "cr-0123456789abcdef0"
GROUP = "workers"

COMMON = """
allow_writes = true
budget = { rate = 1000, burst = 1000 }
discover_tags = { "k8s.io/cluster-autoscaler/enabled" = "true" }
"""


def reset_cloud(sim):
    """Puts back the instance, the reservation, and the group of three nodes with the instance among them."""
    sim.ok("POST", "/_sim/instances", {"id": INSTANCE})
    sim.ok("POST", "/_sim/reservations", {"id": RESERVATION, "total": 1000, "available": 900})
    tags = {"k8s.io/cluster-autoscaler/enabled": "true"}
    sim.ok("POST", "/_sim/groups", {"provider": "aws", "name": GROUP, "desired": 2, "tags": tags})
    sim.ok("PATCH", f"/_sim/groups/{GROUP}", {"attach": [INSTANCE], "launches": "stall"})


def start(sim, serve, folder):
    reset_cloud(sim)
    fake = sim.ok("GET", "/_sim/credentials")
    tencent, oci = fake["tencent"], fake["oci"]
    (folder / "key.pem").write_text(oci["private_key_pem"])
    profile = "".join(f"{name}={oci[name]}\n" for name in ("user", "tenancy", "fingerprint", "region"))
    (folder / "oci_config").write_text(f"[DEFAULT]\n{profile}key_file={folder / 'key.pem'}\n")
    settings = f"""{COMMON}
        inventory = "30s"
        [clouds.tencent]
        provider = "tencent"
        region = "{tencent["region"]}"
        endpoint = "{sim.url}"
        {COMMON}
        [clouds.oci]
        provider = "oci"
        config_file = "{folder / "oci_config"}"
        compartment_id = "{oci["compartment_id"]}"
        endpoint = "{sim.url}"
        {COMMON}
        [autoscalers.blue]
        cloud = "aws"
        listen = "127.0.0.1:0"
        [clients.tester]
        token_env = "TESTER_TOKEN"
        role = "admin"
    """
    variables = {
        "TESTER_TOKEN": TOKEN,
        "TENCENTCLOUD_SECRET_ID": tencent["secret_id"],
        "TENCENTCLOUD_SECRET_KEY": tencent["secret_key"],
    }
    gateway = serve(sim, settings, variables)
    eventually(lambda: gateway.request("GET", f"/v1/clouds/aws/node-groups/{GROUP}", token=TOKEN)[0] == 200)
    return gateway
