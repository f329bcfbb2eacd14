"""Installs the chart on a real kube-apiserver, and starts the gateway as its pod would."""

import argparse
import base64
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from certificates import Authority
from cluster import PROGRAMS, start_cluster
from processes import ENVIRONMENT, Api, Failure, Processes, find, free_address

CHART = Path(__file__).resolve().parents[2] / "deploy/chart"
NAMESPACE = "gateway"
TOKEN = "a-token-for-the-chart-test"
SETTINGS = """
tls = {{ cert_file = "/secrets/files/tls.crt", key_file = "/secrets/files/tls.key" }}
clouds.prod = {{ provider = "aws", endpoint = "{sim}", node_groups = [{{ id = "workers" }}] }}
clients.ci = {{ token_file = "/secrets/files/token" }}

[autoscalers.blue]
cloud = "prod"
listen = "0.0.0.0:{port}"
tls.cert_file = "/secrets/files/tls.crt"
tls.key_file = "/secrets/files/tls.key"
tls.client_ca_file = "/secrets/files/ca.crt"
"""


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Failure(f"it is not so that {what}")
    print(f"ok  {what}", flush=True)


class Release:
    def __init__(self, processes: Processes, programs: dict[str, Path]) -> None:
        self.processes, self.programs = processes, programs
        self.cluster = start_cluster(processes, programs)

    def run(self, program: str, *arguments: str | Path, text: str = "") -> str:
        options = [f"--kubeconfig={self.cluster.kubeconfig}", f"--namespace={NAMESPACE}"]
        command: list[str | Path] = [self.programs[program], *options, *arguments]
        environment = {**ENVIRONMENT, "HOME": str(self.processes.folder)}
        done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Failure(done.stderr)
        return done.stdout

    def get(self, kind: str, name: str = "fleetgate") -> Any:
        return json.loads(self.run("kubectl", "get", kind, name, "--output=json"))

    def install(self, values: dict[str, Any]) -> None:
        rendered = self.run("helm", "template", "fleetgate", CHART, "--values=-", text=json.dumps(values))
        self.run("kubectl", "apply", "--dry-run=server", "--validate=strict", "--filename=-", text=rendered)
        self.run("helm", "upgrade", "--install", "fleetgate", CHART, "--values=-", text=json.dumps(values))

    def refusal(self, values: dict[str, Any]) -> str:
        try:
            self.install(values)
        except Failure as failure:
            return str(failure)
        return ""


def check_refusals(release: Release, values: dict[str, Any]) -> None:
    settings = values["settings"]
    cases: list[tuple[dict[str, Any], str]] = [
        ({"image": {}}, "image.repository"),
        ({"replicas": 3}, "replicas"),
        ({"settings": ""}, "--set-file"),
        ({"settings": "[clouds"}, "not TOML"),
        ({"settings": settings.replace("clients.ci", "# ")}, "no [clients]"),
        ({"settings": settings.replace("0.0.0.0", "127.0.0.1")}, "cannot be reached"),
        ({"serviceMonitor": {"enabled": True}}, "serviceMonitor.token"),
        ({"serviceMonitor": {"enabled": True, "token": {"name": "files", "key": "token"}}}, "tlsConfig"),
    ]
    for change, cause in cases:
        require(cause in release.refusal(values | change), f"a refusal says {cause!r}")


def start_as_pod(release: Release, pod: Any) -> str:
    """Does the kubelet's part, under a folder. Returns the address that the gateway listens on."""
    root, address = release.processes.folder / "pod", free_address()
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = "|".join(mount["mountPath"] for mount in container["volumeMounts"])

    def localised(text: str) -> str:
        text = text.replace(f"0.0.0.0:{container['ports'][0]['containerPort']}", address)
        return re.sub(f'(^|")({mounted})/', rf"\g<1>{root}\g<2>/", text.replace("0.0.0.0", "127.0.0.1"))

    for mount in container["volumeMounts"]:
        volume, folder = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True)
        if "configMap" in volume:
            for name, text in release.get("configmap", volume["configMap"]["name"])["data"].items():
                (folder / name).write_text(localised(text))
        elif "secret" in volume:
            for name, encoded in release.get("secret", volume["secret"]["secretName"])["data"].items():
                (folder / name).write_bytes(base64.b64decode(encoded))
        else:
            release.get("persistentvolumeclaim", volume["persistentVolumeClaim"]["claimName"])
    environment = {variable["name"]: localised(variable["value"]) for variable in container["env"]}
    release.processes.start("gateway", release.programs["fleetgate"], *container["args"], env=environment)
    return address


def check_gateway(release: Release, authority: Authority) -> None:
    pod = release.get("deployment")["spec"]["template"]["spec"]
    alone = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "fleetgate"}, "spec": pod}
    created = release.run("kubectl", "create", "--dry-run=server", "--filename=-", text=json.dumps(alone))
    require("created" in created, "the pod meets the restricted standard")

    address = start_as_pod(release, pod)
    tls = ssl.create_default_context(cafile=authority.own.cert)
    for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
        probe = pod["containers"][0][kind]["httpGet"]
        api = Api(f"{probe['scheme'].lower()}://{address}", tls)
        release.processes.until(f"the {kind} passes", partial(api.answers, probe["path"]))
        print(f"ok  the {kind} passes")
    require(not api.answers("/v1/clouds"), "a request without a token is refused")

    client = authority.client("blue")
    tls.load_cert_chain(client.cert, client.key)
    tls.set_alpn_protocols(["h2"])
    [_, port] = release.get("service")["spec"]["ports"]
    with tls.wrap_socket(
        socket.create_connection(("127.0.0.1", port["targetPort"])), server_hostname="127.0.0.1"
    ) as it:
        require(it.selected_alpn_protocol() == "h2", "the Service's other port is the autoscaler's")


def check_upgrades(release: Release, values: dict[str, Any]) -> None:
    def pod_with(**change: Any) -> Any:
        release.install(values | change)
        return release.get("deployment")["spec"]["template"]

    first, settings = pod_with(), values["settings"]
    moved = re.sub(r"0.0.0.0:\d+", "0.0.0.0:9000", settings).replace("clients.ci", "clients.other")
    require(pod_with(settings=moved) == first, "a new client and a new port leave the pod alone")
    require(pod_with(settings=f"max_connections = 500\n{settings}") != first, "a new max_connections replaces the pod")
    require(pod_with(serviceAccount={}) != first, "a change of role replaces the pod")
    [on_ipv6] = pod_with(ipv6=True)["spec"]["containers"]
    require({"name": "FLEETGATE_LISTEN", "value": "[::]:8080"} in on_ipv6["env"], "it can listen on IPv6")
    [idle] = pod_with(maintenance=True)["spec"]["containers"]
    require(not idle.keys() & {"args", "startupProbe", "livenessProbe"}, "nothing serves or restarts in maintenance")
    release.run("helm", "uninstall", "fleetgate")
    require(
        "deletionTimestamp" not in release.get("persistentvolumeclaim")["metadata"], "uninstalling keeps the volume"
    )


def check(processes: Processes, programs: dict[str, Path], crds: Path | None) -> None:
    release, sim = Release(processes, programs), free_address()
    processes.start("simulator", programs["fleetgate"], "sim", "--listen", sim, "--instances", "10")
    release.run("kubectl", "create", "namespace", NAMESPACE)
    release.run("kubectl", "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    authority = Authority(processes.folder / "gateway-tls")
    server = authority.server()
    files = {"tls.crt": server.cert, "tls.key": server.key, "ca.crt": authority.own.cert}
    sources = [f"--from-file={name}={path}" for name, path in files.items()]
    release.run("kubectl", "create", "secret", "generic", "files", f"--from-literal=token={TOKEN}", *sources)

    values: dict[str, Any] = {
        "image": {"repository": "registry.example/fleetgate"},
        "settings": SETTINGS.format(sim=f"http://{sim}", port=free_address().split(":")[1]),
        "secrets": ["files"],
        "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/fleetgate"}},
    }
    check_refusals(release, values)
    if crds:
        for kind in ("servicemonitors", "prometheusrules"):
            release.run("kubectl", "create", "--filename", crds / f"monitoring.coreos.com_{kind}.yaml")
        release.run("kubectl", "wait", "--for=condition=established", "customresourcedefinitions", "--all")
        monitor = {"enabled": True, "token": {"name": "files", "key": "token"}, "tlsConfig": {"serverName": "gateway"}}
        values |= {"serviceMonitor": monitor, "alerts": {"enabled": True}}
    release.install(values)
    if crds:
        require(release.get("servicemonitor")["spec"]["endpoints"][0]["scheme"] == "https", "it is scraped over TLS")
        rules = release.get("prometheusrule")["spec"]["groups"][0]["rules"]
        require(len(rules) == (CHART / "alerts.yml").read_text().count("- alert:"), "every alert rule is installed")
    check_gateway(release, authority)
    check_upgrades(release, values)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/chart/run", description=__doc__)
    parser.add_argument("--programs", metavar="FOLDER", help="holds Helm, kubectl and the servers; the default is PATH")
    parser.add_argument("--crds", metavar="FOLDER", type=Path, help="holds the Prometheus Operator's definitions")
    options = parser.parse_args()
    programs = {name: find(name, options.programs) for name in (*PROGRAMS, "helm", "kubectl")}
    programs["fleetgate"] = find(os.environ["FLEETGATE_BIN"])
    # Unwinds, so that the programs are ended too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    folder = Path(tempfile.mkdtemp(prefix="fleetgate-chart-"))
    try:
        with Processes(folder / "run") as processes:
            check(processes, programs, options.crds)
    except (Failure, OSError) as failure:
        print(f"{failure}\nThe logs are in {folder}", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
