"""Starts programs on loopback with fake credentials, talks to them, and ends them."""

import json
import shutil
import socket
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "FAKE-ACCESS-KEY",
    "AWS_SECRET_ACCESS_KEY": "fake-secret-key",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
PATIENCE_SECONDS = 240


class Failure(Exception):
    pass


def find(name: str, path: str | None = None) -> Path:
    if found := shutil.which(name, path=path):
        return Path(found).absolute()
    sys.exit(f"{name} is not a program that can be run; see the README.md beside this script")


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@dataclass(frozen=True)
class Api:
    url: str
    tls: ssl.SSLContext | None = None

    def text(self, method: str, path: str, body: Any = None) -> str:
        data = None if body is None else json.dumps(body).encode()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = urllib.request.Request(self.url + path, data, {"Content-Type": kind}, method=method)
        direct = urllib.request.ProxyHandler({})
        opener = urllib.request.build_opener(direct, urllib.request.HTTPSHandler(context=self.tls))
        try:
            with opener.open(request, timeout=60) as reply:
                return str(reply.read().decode())
        except urllib.error.HTTPError as error:
            raise Failure(f"{method} {path}: {error.code} {error.read().decode()}") from None

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(self.text(method, path, body))

    def answers(self, path: str) -> bool:
        try:
            self.text("GET", path)
        except (OSError, Failure):
            return False
        return True


class Processes(ExitStack):
    """Programs that share a folder for their files and logs, and end together."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        folder.mkdir()
        self.folder = folder
        self.started: dict[str, subprocess.Popen[bytes]] = {}

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def start(self, name: str, *command: str | Path, env: dict[str, str] | None = None) -> None:
        environment = {**ENVIRONMENT, "HOME": str(self.folder), **(env or {})}
        with self.log(name).open("w") as log:
            self.started[name] = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=log, stderr=log)
        self.callback(end, self.started[name])

    def until(self, what: str, holds: Callable[[], bool]) -> float:
        """Returns the seconds that it took. Fails early if a program exits."""
        started = time.monotonic()
        while not holds():
            for name, process in self.started.items():
                if process.poll() is not None:
                    raise Failure(f"{name} exited with {process.returncode}; see {self.log(name)}")
            if time.monotonic() - started > PATIENCE_SECONDS:
                raise Failure(f"waited {PATIENCE_SECONDS} s until {what}")
            time.sleep(0.5)
        return time.monotonic() - started


def end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
