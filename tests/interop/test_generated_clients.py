"""Clients generated from the OpenAPI document work unedited on a lookup, a resize, a claim and an error."""

import importlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import sample_gateway
from conftest import TOOLS
from sample_gateway import GROUP, INSTANCE, RESERVATION, TOKEN

CLIENTS = Path(__file__).parent / "clients"
EXPECTED = {
    "instance": [INSTANCE, "m5.large"],
    "resize": ["applied", 3, 7],
    "claim": 2,
    "problem": [409, "above-max-size"],
}


@pytest.fixture
def gateway(sim, serve, tmp_path):
    server = sample_gateway.start(sim, serve, tmp_path)
    (tmp_path / "openapi.json").write_text(json.dumps(server.ok("GET", "/openapi.json", token=TOKEN)))
    return server


def run(folder, *command):
    # The Python generator formats its output with the ruff beside it.
    environment = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def assert_took_effect(sim, gateway):
    assert [write["desired_after"] for write in sim.ok("GET", f"/_sim/groups/{GROUP}")["writes"]] == [7]
    assert gateway.ok("GET", f"/v1/clouds/aws/reservations/{RESERVATION}", token=TOKEN)["available"] == 898


def test_python_client(sim, gateway, tmp_path, monkeypatch):
    options = ["--path", "openapi.json", "--meta", "none", "--output-path", "generated", "--fail-on-warning"]
    run(tmp_path, "openapi-python-client", "generate", *options)
    monkeypatch.syspath_prepend(tmp_path)
    models = importlib.import_module("generated.models")
    client = importlib.import_module("generated").AuthenticatedClient(gateway.url, TOKEN)

    def call(operation, id, **options):
        return importlib.import_module(f"generated.api.{operation}").sync("aws", id, client=client, **options)

    instance = call("instances.get_instance", INSTANCE)
    resize = call("node_groups.set_target_size", GROUP, body=models.SetTargetSize(target_size=7))
    claim = call("reservations.create_claim", RESERVATION, body=models.NewClaim(count=2))
    problem = call("node_groups.set_target_size", GROUP, body=models.SetTargetSize(target_size=500))
    seen = {
        "instance": [instance.id, instance.instance_type],
        "resize": [resize.state, resize.previous_target_size, resize.target_size],
        "claim": claim.count,
        "problem": [problem.status, problem.code],
    }
    assert seen == EXPECTED
    assert_took_effect(sim, gateway)


def test_typescript_client(sim, gateway, tmp_path):
    shutil.copytree(CLIENTS, tmp_path, dirs_exist_ok=True)
    run(
        tmp_path, "openapi-generator-cli", "generate", "-g", "typescript-fetch", "-i", "openapi.json", "-o", "generated"
    )
    run(tmp_path, "npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund")
    options = ["--strict", "--target", "es2022", "--module", "commonjs", "--outDir", "built"]
    run(tmp_path, tmp_path / "node_modules/.bin/tsc", *options, "use_client.ts")
    main = "require('./built/use_client').run(...process.argv.slice(1)).then(seen => console.log(JSON.stringify(seen)))"
    assert json.loads(run(tmp_path, "node", "-e", main, gateway.url, TOKEN, INSTANCE, GROUP, RESERVATION)) == EXPECTED
    assert_took_effect(sim, gateway)
