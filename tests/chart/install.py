"""Installs the chart on a real kube-apiserver, and starts the gateway as its pod would."""

import argparse
import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from certificates import Authority
from cluster import PROGRAMS
from on_postgres import check_replicas
from pod import TOKEN, Pod
from processes import Failure, Processes, find, free_address
from release import CHART, NAMESPACE, Release, require

SETTINGS = """
tls = {{ cert_file = "/secrets/files/tls.crt", key_file = "/secrets/files/tls.key" }}
clouds.prod = {{ provider = "aws", endpoint = "{sim}", node_groups = [{{ id = "workers" }}] }}
clients.ci = {{ token_file = "/secrets/files/token", role = "admin" }}

[autoscalers.blue]
cloud = "prod"
listen = "0.0.0.0:{port}"
tls.cert_file = "/secrets/files/tls.crt"
tls.key_file = "/secrets/files/tls.key"
tls.client_ca_file = "/secrets/files/ca.crt"
"""


def check_refusals(release: Release, values: dict[str, Any]) -> None:
    settings = values["settings"]
    cases: list[tuple[dict[str, Any], str]] = [
        ({"image": {}}, "image.repository"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"replicas": 3}, "need PostgreSQL"),
        ({"settings": ""}, "--set-file"),
        ({"settings": "[clouds"}, "not TOML"),
        ({"settings": settings.replace("clients.ci", "# ")}, "no [clients]"),
        ({"settings": settings.replace("0.0.0.0", "127.0.0.1")}, "cannot be reached"),
        ({"serviceMonitor": {"enabled": True}}, "serviceMonitor.token"),
        ({"serviceMonitor": {"enabled": True, "token": {"name": "files", "key": "token"}}}, "tlsConfig"),
    ]
    for change, cause in cases:
        require(cause in release.refusal(values | change), f"a refusal says {cause!r}")


def check_gateway(release: Release, authority: Authority) -> None:
    require(release.admits(release.pod()), "the pod meets the restricted standard")
    pod = Pod(release, "gateway", "127.0.0.1", authority)
    pod.start()
    pod.pass_probes()
    require(not pod.api.answers("/v1/clouds"), "a request without a token is refused")
    require(pod.takes_an_autoscaler(), "the Service's other port is the autoscaler's")
    pod.stop()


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
    check_replicas(release, values, authority)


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
