"""Starts moto, the relay and the gateway, and points OpenTofu at them."""

import shutil
import ssl
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from certificates import Authority
from processes import ENVIRONMENT, Api, Failure, Processes, free_address
from relay import Relay

HOST = "ec2.example.test"
TOKEN = "fake-token-of-opentofu-0123456789"
TOOL_KEY, TOOL_SECRET = "FAKE-KEY-OF-OPENTOFU", "fake-secret-of-opentofu"
GATEWAY_KEY = ENVIRONMENT["AWS_ACCESS_KEY_ID"]


def start_cloud(processes: Processes, moto: Path) -> Relay:
    address = free_address()
    processes.start("moto", moto, "--host", "127.0.0.1", "--port", address.split(":")[1])
    processes.until("moto answers", lambda: Api(f"http://{address}").answers("/moto-api/"))
    secrets = {TOOL_KEY: TOOL_SECRET, GATEWAY_KEY: ENVIRONMENT["AWS_SECRET_ACCESS_KEY"]}
    relay = processes.enter_context(Relay(address, secrets))
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    processes.callback(relay.shutdown)
    return relay


def start_gateway(processes: Processes, fleetgate: Path, cloud: Relay) -> dict[str, str]:
    """Returns the variables that send a tool's EC2 calls through it."""
    address, authority = free_address(), Authority(processes.folder / "tls")
    pair = authority.server()
    settings = f"""
        listen = "{address}"
        tls = {{ cert_file = "{pair.cert}", key_file = "{pair.key}" }}
        [clouds.aws]
        provider = "aws"
        endpoint = "{cloud.url}"
        allow_writes = true
        proxy = {{ hosts = ["{HOST}"] }}
        # moto is slow to answer its first calls.
        timeout = "60s"
        [clients.opentofu]
        token_env = "TOKEN"
        role = "write"
    """
    file = processes.write("fleetgate.toml", settings)
    processes.start("fleetgate", fleetgate, "serve", "--config", file, env={"TOKEN": TOKEN})
    api = Api(f"https://{address}", ssl.create_default_context(cafile=authority.own.cert))
    processes.until("the gateway is ready", lambda: api.answers("/readyz"))
    return {
        "AWS_ENDPOINT_URL_EC2": f"http://{HOST}",
        "HTTP_PROXY": f"https://opentofu:{TOKEN}@{address}",
        "SSL_CERT_FILE": str(authority.own.cert),
    }


@dataclass(frozen=True)
class Tofu:
    program: Path
    processes: Processes
    environment: dict[str, str]

    def run(self, *arguments: str, secret: str = TOOL_SECRET, status: int = 0) -> str:
        done = subprocess.run(
            [self.program, *arguments, "-no-color"],
            env={**self.environment, "AWS_SECRET_ACCESS_KEY": secret},
            cwd=self.processes.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        with self.processes.log("tofu").open("a") as log:
            log.write(done.stdout + done.stderr)
        if done.returncode != status:
            raise Failure(f"tofu {' '.join(arguments)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr


def prepare_tofu(processes: Processes, tofu: Path, provider: Path, cloud: Relay, proxy: dict[str, str]) -> Tofu:
    folder = processes.folder
    shutil.copy(Path(__file__).with_name("main.tf"), folder)
    (folder / "terraform-provider-aws").symlink_to(provider)
    # An override needs no `tofu init`, so no registry is asked.
    settings = f'provider_installation {{\n  dev_overrides {{\n    "hashicorp/aws" = "{folder}"\n  }}\n}}\n'
    own = {
        "HOME": str(folder),
        "TF_CLI_CONFIG_FILE": str(processes.write("tofurc", settings)),
        "AWS_ACCESS_KEY_ID": TOOL_KEY,
        # For every service but EC2.
        "AWS_ENDPOINT_URL": cloud.url,
    }
    return Tofu(tofu, processes, {**ENVIRONMENT, **own, **proxy})
