"""Replicas with real TLS: to PostgreSQL, and from an autoscaler that reaches a standby."""

import subprocess
from ipaddress import ip_address

import grpc
import pytest
from autoscaler_world import World
from certificates import Authority
from conftest import BINARY, free_port
from cryptography import x509
from postgres import PASSWORD, postgres


def test_the_databases_certificate_and_the_password_are_checked(sim, serve, tmp_path):
    authority = Authority()
    key, certificate = authority.issue("db", x509.IPAddress(ip_address("127.0.0.1")))
    files = {"db.crt": certificate, "db.key": key, "ca.crt": authority.pem, "other.crt": Authority().pem}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with postgres((tmp_path / "db.crt", tmp_path / "db.key")) as url:
        verified = f"{url}?sslmode=verify-full&sslrootcert=ca.crt"
        gateway = serve(sim, database=verified)
        gateway.ok("POST", "/v1/freezes", {"reason": "stored over TLS"})
        refusals = {
            verified.replace("ca.crt", "other.crt"): "UnknownIssuer",
            verified.replace("ca.crt", "missing.crt"): "cannot read missing.crt",
            verified.replace("127.0.0.1", "localhost"): "not valid for name",
            verified.replace(PASSWORD, f"{PASSWORD}-wrong"): "password authentication failed",
        }
        for database, cause in refusals.items():
            command = [BINARY, "backup", "copy.db", "--database", database]
            said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stderr
            assert cause in said and PASSWORD not in said
        assert PASSWORD not in gateway.log.read_text()


def test_a_standby_carries_the_name_in_an_autoscalers_certificate(sim, launch, tmp_path):
    world = World(sim, launch, tmp_path, "aws")
    groups, tls = {name: world.create(name) for name in ("blue", "green")}, world.tls()
    with postgres() as url:
        for role in ("active", "standby"):
            world.folder = tmp_path / role
            world.folder.mkdir()
            world.address = f"127.0.0.1:{free_port()}"
            world.serve(database=url, **{name: f'{tls}certificate_name = "{name}"' for name in groups})
        green = world.offered(groups["green"], identity=world.authority.issue("green"))
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            green("NodeGroupIncreaseSize", id=groups["blue"], delta=1)
        green("NodeGroupIncreaseSize", id=groups["green"], delta=1)
        [operation] = world.gateway.ok("GET", "/v1/operations?state=applied")["items"]
        assert (operation["client"], world.write_calls()) == ("green", (1, 0))
        assert "fleetgate_replica_active 0" in world.gateway.request("GET", "/metrics")[1]
