"""Fixtures that start the real binary, the simulator and moto on loopback, with fake credentials only."""

import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

pytest_plugins = ["browser_rig"]

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(sys.executable).parent
BINARY = os.environ.get("FLEETGATE_BIN", str(ROOT / "target/debug/fleetgate"))

# Whatever real settings the person running the tests has must not reach any client started here.
for name in [name for name in os.environ if re.match(r"AWS_|TENCENTCLOUD_|OCI_|FLEETGATE_|(?i:.*_proxy$)", name)]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="FAKE-ACCESS-KEY",
    AWS_SECRET_ACCESS_KEY="fake-secret-key",
    AWS_REGION="us-east-1",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(look, seconds=90):
    """Polls until `look` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, "never came true"
        time.sleep(0.1)
    return seen


class Server:
    """A process that serves HTTP on loopback."""

    def __init__(self, url, process, log):
        self.url, self.process, self.log = url, process, log

    def request(self, method, path, body=None, token=None, headers=None):
        """Returns the status, and the body as JSON if it is JSON."""
        headers = {"Content-Type": "application/json", **(headers or {})}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        data = None if body is None else json.dumps(body).encode()
        try:
            reply = urllib.request.urlopen(
                urllib.request.Request(self.url + path, data, headers, method=method), None, 60
            )
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            text = reply.read().decode()
            return reply.status, json.loads(text) if text and "json" in reply.headers.get("Content-Type", "") else text

    def ok(self, method, path, body=None, **options):
        status, reply = self.request(method, path, body, **options)
        assert status < 300, reply
        return reply


@pytest.fixture
def launch(tmp_path):
    """Starts a command with `{port}` filled in, waits until it listens, and ends it after the test."""
    started = []

    def start(*command, env=None):
        port = free_port()
        log = tmp_path / f"server-{port}.log"
        with log.open("w") as output:
            arguments = [str(part).replace("{port}", str(port)) for part in command]
            environment = {**os.environ, **(env or {})}
            process = subprocess.Popen(arguments, stdout=output, stderr=output, cwd=tmp_path, env=environment)
        started.append(process)

        def listening():
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(listening)
        return Server(f"http://127.0.0.1:{port}", process, log)

    yield start
    for process in reversed(started):
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


@pytest.fixture
def sim(launch):
    """The simulated clouds, with their sample world."""
    server = launch(BINARY, "sim", "--listen", "127.0.0.1:{port}", "--instances", "120")
    eventually(lambda: server.url in server.log.read_text())
    return server


@pytest.fixture
def moto(launch):
    return launch(TOOLS / "moto_server", "--host", "127.0.0.1", "--port", "{port}")


@pytest.fixture
def serve(launch, tmp_path):
    """Starts a gateway whose cloud `aws` is `cloud`. `settings` continues that cloud's table; `top` precedes it."""

    def start(cloud, settings="", env=None, top="", database=None):
        file = tmp_path / f"fleetgate-{len(list(tmp_path.glob('*.toml')))}.toml"
        table = f'[clouds.aws]\nprovider = "aws"\nregion = "us-east-1"\nendpoint = "{cloud.url}"'
        file.write_text(f"{top}\n{table}\n{settings}\n")
        database = database or file.with_suffix(".db")
        return launch(
            BINARY, "serve", "--config", file, "--database", database, "--listen", "127.0.0.1:{port}", env=env
        )

    return start


def aws(endpoint, *arguments, env=None):
    """Runs the AWS CLI against `endpoint` and returns its JSON output."""
    command = [TOOLS / "aws", "--endpoint-url", endpoint, "--output", "json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, **(env or {})}, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "null")
