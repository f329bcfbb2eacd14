"""Throwaway certificates, made by the openssl command."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Pair:
    cert: Path
    key: Path


def create(folder: Path, name: str, subject: str, *options: str | Path) -> Pair:
    pair = Pair(folder / f"{name}.pem", folder / f"{name}.key")
    request = ["openssl", "req", "-x509", "-config", "/dev/null", "-days", "2", "-subj", subject]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    subprocess.run([*request, *key, "-keyout", pair.key, "-out", pair.cert, *options], check=True, capture_output=True)
    return pair


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        extensions = ["-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=critical,keyCertSign"]
        self.own = create(folder, "authority", "/CN=authority", *extensions)

    def server(self) -> Pair:
        return self.issue("server", "/CN=server", "subjectAltName=IP:127.0.0.1")

    def client(self, name: str, organization: str = "tests") -> Pair:
        return self.issue(name, f"/O={organization}/CN={name}", "extendedKeyUsage=clientAuth")

    def issue(self, name: str, subject: str, extension: str) -> Pair:
        return create(self.folder, name, subject, "-CA", self.own.cert, "-CAkey", self.own.key, "-addext", extension)
