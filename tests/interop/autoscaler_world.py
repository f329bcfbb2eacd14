"""One simulated cloud, a gateway that serves autoscalers on it, and their clients."""

from ipaddress import ip_address

import grpc
from autoscaler_client import Client
from certificates import Authority
from conftest import BINARY, eventually, free_port
from cryptography import x509

RESIZE = {"aws": "SetDesiredCapacity", "tencent": "ModifyDesiredCapacity", "oci": "UpdateNodePool"}
REMOVE = {"aws": "TerminateInstanceInAutoScalingGroup", "tencent": "RemoveInstances", "oci": "DeleteNode"}
TENCENT_ZONE_IDS = {"ap-guangzhou-3": 100003, "ap-guangzhou-4": 100004, "ap-guangzhou-6": 100006}


class World:
    def __init__(self, sim, launch, folder, provider):
        self.sim, self.launch, self.folder, self.provider = sim, launch, folder, provider
        self.authority, self.address = Authority(), f"127.0.0.1:{free_port()}"
        self.gateway, self.clients = None, []

    def create(self, cluster="blue", tags=None, **spec):
        spec = {"provider": self.provider, "tags": {"cluster": cluster, **(tags or {})}, **spec}
        return self.sim.ok("POST", "/_sim/groups", spec)["id"]

    def truth(self, group):
        return self.sim.ok("GET", f"/_sim/groups/{group}")

    def provider_ids(self, group):
        """As the cloud's own controller writes them on Nodes."""
        nodes = self.truth(group)["nodes"]
        if self.provider == "aws":
            return [f"aws:///{node['zone']}/{node['id']}" for node in nodes]
        if self.provider == "tencent":
            return [f"qcloud:///{TENCENT_ZONE_IDS[node['zone']]}/{node['id']}" for node in nodes]
        return [node["id"] for node in nodes]

    def calls(self):
        return self.sim.ok("GET", "/_sim/calls")

    def write_calls(self):
        """The resizes and the removals that have reached the cloud."""
        actions = self.calls()["actions"]
        return actions.get(RESIZE[self.provider], 0), actions.get(REMOVE[self.provider], 0)

    def file(self, name, content):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def account(self):
        if self.provider == "aws":
            return 'region = "us-east-1"'
        fake = self.sim.ok("GET", "/_sim/credentials")[self.provider]
        if self.provider == "tencent":
            profile = f"[default]\nsecret_id={fake['secret_id']}\nsecret_key={fake['secret_key']}\n"
            return f'region = "{fake["region"]}"\ncredentials_file = "{self.file("tencent", profile.encode())}"'
        key = self.file("oci.key", fake["private_key_pem"].encode())
        profile = "".join(f"{name}={fake[name]}\n" for name in ("user", "tenancy", "fingerprint", "region"))
        config = self.file("oci", f"[DEFAULT]\n{profile}key_file={key}\n".encode())
        return f'config_file = "{config}"\ncompartment_id = "{fake["compartment_id"]}"'

    def tls(self):
        key, certificate = self.authority.issue("gateway", x509.IPAddress(ip_address("127.0.0.1")))
        files = {"key_file": key, "cert_file": certificate, "client_ca_file": self.authority.pem}
        paths = ", ".join(f'{name} = "{self.file(name, pem)}"' for name, pem in files.items())
        return f"tls = {{ {paths} }}\n"

    def serve(self, allow_writes=True, database="fleetgate.db", **autoscalers):
        """Each keyword is an autoscaler, which has the groups of the cluster of that name, and its further settings."""
        text = f"""
            database = "{database}"
            [clouds.cloud]
            provider = "{self.provider}"
            endpoint = "{self.sim.url}"
            allow_writes = {str(allow_writes).lower()}
            refresh = "1h"
            budget = {{ rate = 1000, burst = 1000 }}
            discover_tags = {{ cluster = "*" }}
            {self.account()}
        """
        for name, settings in (autoscalers or {"blue": ""}).items():
            text += f"""
                [autoscalers.{name}]
                cloud = "cloud"
                listen = "{self.address}"
                tags = {{ cluster = "{name}" }}
                {settings}
            """
        config = self.file("fleetgate.toml", text.encode())
        self.gateway = self.launch(BINARY, "serve", "--config", config, "--listen", "127.0.0.1:{port}")
        eventually(lambda: self.gateway.request("GET", "/readyz")[0] == 200)

    def client(self, form="new", identity=None):
        """`identity` is a key and a certificate, or empty for TLS without them. With none, it speaks plaintext."""
        credentials = None if identity is None else grpc.ssl_channel_credentials(self.authority.pem, *identity)
        self.clients.append(Client(self.address, form, credentials))
        return self.clients[-1]

    def offered(self, *groups, form="new", identity=None):
        """A client, once it is offered exactly these groups."""
        client = self.client(form, identity)
        eventually(lambda: client.groups().keys() == set(groups), 20)
        return client
