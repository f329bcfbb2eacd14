"""Does the kubelet's part for the Deployment's pod, with plain processes under a folder."""

import base64
import http.client
import json
import re
import socket
import ssl
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

from certificates import Authority
from processes import ENVIRONMENT, Api, Failure, end, free_address
from release import Release

TOKEN = "a-token-for-the-chart-test"


class Pod:
    """`ip` is a loopback address that stands for the pod's. Pods of one `name` have the same volumes."""

    def __init__(self, release: Release, name: str, ip: str, authority: Authority) -> None:
        self.release, self.name, self.ip, self.authority = release, name, ip, authority
        self.spec = release.pod()
        [self.container] = self.spec["containers"]
        self.root, self.address = release.processes.folder / name, free_address()
        self.api = Api(f"https://{self.address}", self.trust())
        # That folder is never made, as /tmp cannot be written to in the pod.
        self.environment = {"TMPDIR": str(self.path("/tmp"))}
        self.environment |= {variable["name"]: self.value(variable) for variable in self.container["env"]}
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder = self.path(mount["mountPath"])
            folder.mkdir(parents=True, exist_ok=True)
            for file, text in self.files(volumes[mount["name"]]).items():
                (folder / file).write_text(self.localised(text))

    def trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.authority.own.cert)

    def path(self, inside: str) -> Path:
        return self.root / inside.lstrip("/")

    def localised(self, text: str) -> str:
        mounted = "|".join(mount["mountPath"] for mount in self.container["volumeMounts"])
        text = text.replace(f"0.0.0.0:{self.port('api')}", self.address).replace("0.0.0.0", self.ip)
        return re.sub(f'(^|["=])({mounted})(?=/|$)', rf"\g<1>{self.root}\g<2>", text)

    def port(self, name: str) -> int:
        return int(next(port["containerPort"] for port in self.container["ports"] if port["name"] == name))

    def value(self, variable: Any) -> str:
        if "value" in variable:
            return self.localised(variable["value"])
        return {"status.podIP": self.ip}[variable["valueFrom"]["fieldRef"]["fieldPath"]]

    def files(self, volume: Any) -> dict[str, str]:
        if "projected" in volume:
            return {file: text for part in volume["projected"]["sources"] for file, text in self.files(part).items()}
        if source := volume.get("configMap"):
            data = dict(self.release.get("configmap", source["name"])["data"])
        elif source := volume.get("secret"):
            encoded = self.release.get("secret", source.get("secretName") or source["name"])["data"]
            data = {key: base64.b64decode(value).decode() for key, value in encoded.items()}
        else:
            if "emptyDir" not in volume:
                self.release.get("persistentvolumeclaim", volume["persistentVolumeClaim"]["claimName"])
            return {}
        return {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data

    def start(self) -> None:
        program = self.release.programs["fleetgate"]
        self.release.processes.start(self.name, program, *self.container["args"], env=self.environment)

    def stop(self) -> None:
        end(self.release.processes.started.pop(self.name))

    def execute(self, *arguments: str) -> str:
        """As `kubectl exec … -- fleetgate ARGUMENTS`."""
        command = [str(self.release.programs["fleetgate"]), *arguments]
        environment = {**ENVIRONMENT, "HOME": str(self.path("/data")), **self.environment}
        done = subprocess.run(
            command, env=environment, cwd=self.path("/data"), capture_output=True, text=True, check=False, timeout=120
        )
        if done.returncode != 0:
            raise Failure(f"fleetgate {' '.join(arguments)}: {done.stdout}{done.stderr}")
        return done.stdout

    def pass_probes(self) -> None:
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            probe = self.container[kind]["httpGet"]
            api = Api(f"{probe['scheme'].lower()}://{self.address}", self.trust())
            self.release.processes.until(f"the {kind} of {self.name} passes", partial(api.answers, probe["path"]))
            print(f"ok  the {kind} of {self.name} passes")

    def ask(self, method: str, path: str, body: Any = None) -> str:
        """A request with the client's token."""
        connection = http.client.HTTPSConnection(self.address, timeout=60, context=self.trust())
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        reply = connection.getresponse()
        text = reply.read().decode()
        if reply.status >= 300:
            raise Failure(f"{method} {path} on {self.name}: {reply.status} {text}")
        return text

    def takes_an_autoscaler(self) -> bool:
        tls, client = self.trust(), self.authority.client("blue")
        tls.load_cert_chain(client.cert, client.key)
        tls.set_alpn_protocols(["h2"])
        [_, port] = self.release.get("service")["spec"]["ports"]
        with tls.wrap_socket(
            socket.create_connection((self.ip, port["targetPort"])), server_hostname="127.0.0.1"
        ) as it:
            return it.selected_alpn_protocol() == "h2"
