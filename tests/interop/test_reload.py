"""Certificates and authorities are replaced on disk while clients keep calling."""

import http.client
import re
import ssl
import time
from ipaddress import ip_address

import grpc
import pytest
from autoscaler_world import World
from certificates import Authority
from conftest import eventually
from cryptography import x509


class Secret:
    """A certificate and its key, updated as the kubelet does it: behind one link that is replaced."""

    def __init__(self, folder):
        self.folder, self.authority, self.versions = folder, Authority(), 0
        for name in ("tls.crt", "tls.key"):
            (folder / name).symlink_to(f"..data/{name}")

    def renew(self, common_name, **options):
        self.versions += 1
        version = self.folder / f"..{self.versions}"
        version.mkdir()
        key, certificate = self.authority.issue(common_name, x509.IPAddress(ip_address("127.0.0.1")), **options)
        (version / "tls.key").write_bytes(key)
        (version / "tls.crt").write_bytes(certificate)
        (self.folder / "..data_tmp").symlink_to(version.name)
        (self.folder / "..data_tmp").rename(self.folder / "..data")


def test_a_renewed_certificate_is_presented_and_one_outside_its_dates_is_refused(sim, serve, tmp_path):
    secret = Secret(tmp_path)
    secret.renew("first", hours=(-24, 1))
    gateway = serve(sim, top='tls = { cert_file = "tls.crt", key_file = "tls.key" }')
    eventually(lambda: "listening" in gateway.log.read_text())
    trust = ssl.create_default_context(cadata=secret.authority.pem.decode())

    def connect():
        connection = http.client.HTTPSConnection(gateway.url.removeprefix("http://"), timeout=60, context=trust)
        connection.connect()
        connection.auto_open = False
        return connection

    def presented():
        return connect().sock.getpeercert()["subject"][0][0][1]

    first_connection = connect()

    def get(path):
        first_connection.request("GET", path)
        return first_connection.getresponse().read().decode()

    def hours_left():
        [expiry] = re.findall(
            r"^fleetgate_certificate_expiry_timestamp_seconds\S+ (\S+)", get("/metrics"), re.MULTILINE
        )
        return round((float(expiry) - time.time()) / 3600)

    assert (presented(), hours_left(), "expires on" in get("/v1/stats")) == ("first", 1, True)
    secret.renew("second", hours=(-24, 100))
    eventually(lambda: hours_left() == 100)
    assert (presented(), "expires on" in get("/v1/stats")) == ("second", False)

    for hours, fault in [((-24, -1), "expired"), ((1, 200), "is not valid until")]:
        secret.renew("third", hours=hours)
        eventually(lambda fault=fault: f"the new certificate {fault}" in get("/v1/stats"))
        assert (presented(), hours_left()) == ("second", 100)


def test_an_autoscaler_fails_no_call_while_its_authority_is_replaced_until_the_old_one_is_dropped(
    sim, launch, tmp_path
):
    world = World(sim, launch, tmp_path, "aws")
    group, next_authority = world.create(desired=1), Authority()
    world.serve(blue=world.tls())
    old = world.offered(group, identity=world.authority.issue("blue"))

    def reloads():
        return world.gateway.log.read_text().count("the settings were reloaded")

    def call_until_reloaded(client):
        done, deadline = reloads() + 1, time.monotonic() + 90
        while reloads() < done:
            assert client.size(group) == 1 and time.monotonic() < deadline
        assert [client.size(group) for _ in range(100)] == [1] * 100

    world.file("client_ca_file", world.authority.pem + next_authority.pem)
    call_until_reloaded(old)
    new = world.offered(group, identity=next_authority.issue("blue"))
    world.file("client_ca_file", next_authority.pem)
    call_until_reloaded(new)
    with pytest.raises(grpc.RpcError) as refused:
        old.size(group)
    assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
    for client in world.clients:
        client.channel.close()
