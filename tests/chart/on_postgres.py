"""The chart's checks on PostgreSQL."""

import json
import shutil
import socket
import tomllib
from typing import Any

from certificates import Authority
from pod import Pod
from postgres_server import PASSWORD, postgres
from release import Release, require

FREEZE = {"reason": "made on the volume"}


def check_refusals(release: Release, on_volume: dict[str, Any], values: dict[str, Any]) -> None:
    settings = values["settings"]
    [port] = [autoscaler["listen"].split(":")[1] for autoscaler in tomllib.loads(settings)["autoscalers"].values()]
    cases: list[tuple[dict[str, Any], str]] = [
        (on_volume | {"settings": f'database = "postgres://127.0.0.1/it"\n{settings}'}, "put the URL in a Secret"),
        (on_volume | {"settings": f'database_url_file = "/secrets/files/url"\n{settings}'}, "set postgres.url"),
        (values | {"settings": f'database = "fleetgate.db"\n{settings}'}, "replaces `database`"),
        (values | {"settings": f'{settings}[replica]\nlease = "20s"'}, "needs a `port`"),
        (values | {"settings": f"{settings}[replica]\nport = {port}"}, "has the replicas' port"),
        (values | {"env": [{"name": "FLEETGATE_DATABASE", "value": "other.db"}]}, "would outrank"),
        (values | {"postgres": {"url": {"name": "database"}}}, "schema"),
    ]
    for refused, cause in cases:
        require(cause in release.refusal(refused), f"a refusal says {cause!r}")


def move_to_postgres(release: Release, on_volume: dict[str, Any], values: dict[str, Any], ca: Authority) -> None:
    """The steps of docs/kubernetes.md."""
    release.install(on_volume)
    alone = Pod(release, "alone", "127.0.0.1", ca)
    alone.start()
    alone.pass_probes()
    alone.ask("POST", "/v1/freezes", FREEZE)
    alone.stop()
    require("leave the state behind" in release.refusal(values), "only maintenance moves to PostgreSQL")
    release.install(on_volume | {"maintenance": True})
    alone = Pod(release, "alone", "127.0.0.1", ca)
    alone.execute("backup", "copy.db")
    for file in alone.path("/data").glob("fleetgate.db*"):
        file.unlink()
    alone.execute("restore", "copy.db")
    require(alone.path("/data/fleetgate.db").exists(), "a backup can be restored to the volume")

    release.install(values | {"maintenance": True})
    idle = Pod(release, "idle", "127.0.0.2", ca)
    shutil.copy(alone.path("/data/copy.db"), idle.path("/data"))
    idle.execute("restore", "copy.db")
    require(release.has("persistentvolumeclaim"), "moving to PostgreSQL keeps the volume")


def check_objects(release: Release) -> None:
    deployment, pod = release.get("deployment")["spec"], release.pod()
    require(release.admits(pod), "a replica meets the restricted standard")
    never_fewer = deployment["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    require(deployment["replicas"] == 2 and never_fewer, "an update keeps both replicas")
    require(not any("persistentVolumeClaim" in volume for volume in pod["volumes"]), "replicas claim no volume")
    budget, spreads = release.get("poddisruptionbudget")["spec"], pod["topologySpreadConstraints"]
    selectors = [budget["selector"], *(spread["labelSelector"] for spread in spreads)]
    require(selectors == [deployment["selector"]] * 3, "the budget and both spreads select the replicas")
    plain = release.run("kubectl", "get", "configmaps,deployments", "--output=json")
    require("database_url_file" in plain and PASSWORD not in plain, "the password stays in its Secret")


def check_gateways(release: Release, authority: Authority) -> None:
    first, second = pods = [Pod(release, f"replica-{n}", f"127.0.0.{n + 1}", authority) for n in (1, 2)]
    for pod in pods:
        pod.start()
        pod.pass_probes()
        require(pod.takes_an_autoscaler(), f"{pod.name} has the autoscaler's port")
    with socket.socket() as probe:
        require(probe.connect_ex((first.ip, first.port("replica"))) == 0, "the port `replica` is open on the pod's IP")

    def is_active(pod: Pod) -> bool:
        return float(pod.ask("GET", "/metrics").split("\nfleetgate_replica_active ")[1].split()[0]) == 1

    def has_the_freeze(pod: Pod) -> bool:
        return json.dumps(FREEZE["reason"]) in pod.ask("GET", "/v1/freezes")

    require([is_active(pod) for pod in pods] == [True, False], "only the first replica is active")
    require(has_the_freeze(second), "the standby serves what was restored from the volume")
    second.execute("check")
    second.execute("backup", "copy.db")
    require(second.path("/data/copy.db").stat().st_size > 0, "`check` and `backup` need no flags in a replica")
    first.stop()
    release.processes.until("the standby takes over", lambda: is_active(second) and second.api.answers("/readyz"))
    require(has_the_freeze(second), "the standby takes over from a pod that is stopped")
    second.stop()


def check_upgrades(release: Release, on_volume: dict[str, Any], values: dict[str, Any], ca: Authority) -> None:
    def template_with(**change: Any) -> Any:
        release.install(values | change)
        return release.get("deployment")["spec"]["template"]

    first, own_table = template_with(), f"{values['settings']}[replica]\nport = 7000\n"
    require(template_with(replicas=1) == first, "another number of replicas leaves the pods alone")
    require(not release.has("poddisruptionbudget"), "one replica has no budget")
    moved = template_with(settings=own_table)
    require(moved["spec"]["containers"][0]["ports"][1]["containerPort"] == 7000, "the settings may choose the port")
    require(template_with(settings=f'{own_table}lease = "20s"') != moved, "a new lease replaces the pods")

    in_secret = {"ca": {"kind": "Secret", "name": "database", "key": "root"}}
    template_with(maintenance=True, postgres=values["postgres"] | in_secret)
    deployment = release.get("deployment")["spec"]
    stops_all = deployment["replicas"] == 1 and deployment["strategy"] == {"type": "Recreate"}
    require(stops_all and not release.has("poddisruptionbudget"), "maintenance stops every replica first")
    renamed = Pod(release, "maintenance", "127.0.0.2", ca).execute("state", "rename", "prod", "production")
    require("production" in renamed, "`state` works in maintenance, with the authority in a Secret")

    require("leave the state behind" in release.refusal(on_volume), "only maintenance goes back to the volume")
    release.install(on_volume | {"maintenance": True})
    require("persistentVolumeClaim" in release.pod()["volumes"][0], "the release can go back to its volume")


def check_replicas(release: Release, on_volume: dict[str, Any], authority: Authority) -> None:
    database = {"url": {"name": "database", "key": "uri"}, "ca": {"kind": "ConfigMap", "name": "ca", "key": "bundle"}}
    values = on_volume | {"replicas": 2, "postgres": database}
    check_refusals(release, on_volume, values)
    own = Authority(release.processes.folder / "postgres-tls")
    server = own.server()
    with postgres((server.cert, server.key)) as url:
        uri = f"{url}?sslmode=verify-full&sslrootcert=/postgres/ca.crt\n"
        source = [f"--from-literal=uri={uri}", f"--from-file=root={own.own.cert}"]
        release.run("kubectl", "create", "secret", "generic", "database", *source)
        release.run("kubectl", "create", "configmap", "ca", f"--from-file=bundle={own.own.cert}")
        move_to_postgres(release, on_volume, values, authority)
        release.install(values)
        check_objects(release)
        check_gateways(release, authority)
        check_upgrades(release, on_volume, values, authority)
