"""A real control plane: etcd, kube-apiserver and kube-scheduler."""

import json
import ssl
from dataclasses import dataclass
from pathlib import Path

from certificates import Authority
from processes import Api, Processes, free_address

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler")
NODES = "/api/v1/nodes"
PODS = "/api/v1/namespaces/default/pods"


@dataclass(frozen=True)
class Cluster:
    api: Api
    kubeconfig: Path


def start_etcd(processes: Processes, program: Path) -> str:
    clients, peers = f"http://{free_address()}", f"http://{free_address()}"
    processes.start(
        "etcd",
        program,
        "--data-dir=etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    )
    processes.until("etcd is ready", lambda: Api(clients).answers("/health"))
    return clients


def start_cluster(processes: Processes, programs: dict[str, Path]) -> Cluster:
    authority, address = Authority(processes.folder / "cluster-tls"), free_address()
    server, admin = authority.server(), authority.client("admin", "system:masters")
    processes.start(
        "kube-apiserver",
        programs["kube-apiserver"],
        f"--etcd-servers={start_etcd(processes, programs['etcd'])}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={address.split(':')[1]}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--tls-cert-file={server.cert}",
        f"--tls-private-key-file={server.key}",
        f"--client-ca-file={authority.own.cert}",
        f"--service-account-issuer=https://{address}",
        f"--service-account-key-file={server.cert}",
        f"--service-account-signing-key-file={server.key}",
        # Both wait for controllers that do not run here.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    )
    tls = ssl.create_default_context(cafile=authority.own.cert)
    tls.load_cert_chain(admin.cert, admin.key)
    api = Api(f"https://{address}", tls)
    needed = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")
    processes.until("kube-apiserver is ready", lambda: all(map(api.answers, needed)))

    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "it",
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": api.url, "certificate-authority": authority.own.cert}}],
        "users": [{"name": "it", "user": {"client-certificate": admin.cert, "client-key": admin.key}}],
    }
    kubeconfig = processes.write("kubeconfig", json.dumps(config, default=str))
    options = [f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--bind-address=127.0.0.1", "--secure-port=0"]
    processes.start("kube-scheduler", programs["kube-scheduler"], *options)
    return Cluster(api, kubeconfig)
