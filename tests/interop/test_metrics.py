"""Prometheus's own tools accept the metrics and the example alerts, and the listener speaks TLS."""

import datetime
import http.client
import ipaddress
import re
import ssl
import subprocess

import pytest
from conftest import BINARY, ROOT, eventually
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

ALERTS = ROOT / "docs/alerts.yml"


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def metrics(sim, serve):
    """What a gateway exposes once it has batched a lookup and read a node group."""
    autoscaler = 'autoscalers.blue = { cloud = "aws", listen = "127.0.0.1:0" }'
    queue = sim.ok("PUT", "/_sim/queues/events")["url"]
    gateway = serve(sim, f'events_queue = "{queue}"\nnode_groups = [{{ id = "workers" }}]', top=autoscaler)
    eventually(lambda: gateway.ok("GET", "/v1/stats")["clouds"][0]["events"]["state"] == "healthy")
    gateway.ok("GET", f"/v1/clouds/aws/instances/{sim.ok('GET', '/_sim/instances')['ids'][0]}")
    gateway.ok("GET", "/v1/clouds/aws/node-groups/workers")
    return gateway.ok("GET", "/metrics")


def test_promtool_accepts_the_metrics(metrics):
    promtool("check", "metrics", text=metrics)
    assert "# TYPE fleetgate_cache_requests_total counter" in metrics
    assert 'fleetgate_batch_size_bucket{le="+Inf",cloud="aws"} 1' in metrics


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(metrics):
    promtool("check", "rules", ALERTS)
    # This one has no series until a task has died.
    exposed = set(re.findall(r"^# TYPE fleetgate_(\w+)", metrics, re.MULTILINE)) | {"task_restarts_total"}
    alerted = {name.removesuffix("_bucket") for name in re.findall(r"fleetgate_(\w+)", ALERTS.read_text())}
    assert alerted and alerted <= exposed
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(r"^\| `fleetgate_(\w+)`", manual, re.MULTILINE)) == exposed


def write_certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test gateway")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))


def test_tls_serves_a_token_from_the_token_command_and_makes_the_cookie_secure(sim, launch, tmp_path):
    write_certificate(tmp_path)
    token = subprocess.run([BINARY, "token"], capture_output=True, text=True, check=True).stdout.strip()
    (tmp_path / "tls.toml").write_text(f"""
        tls = {{ cert_file = "cert.pem", key_file = "key.pem" }}
        clouds.aws = {{ provider = "aws", region = "us-east-1", endpoint = "{sim.url}" }}
        clients.ci = {{ token_env = "TOKEN" }}
    """)
    gateway = launch(BINARY, "serve", "--config", "tls.toml", "--listen", "127.0.0.1:{port}", env={"TOKEN": token})
    eventually(lambda: "listening" in gateway.log.read_text())
    address = gateway.url.removeprefix("http://")

    plain = http.client.HTTPConnection(address, timeout=60)
    with pytest.raises((http.client.HTTPException, ConnectionError)):
        plain.request("GET", "/healthz")
        plain.getresponse()

    def send(*request):
        trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        connection = http.client.HTTPSConnection(address, timeout=60, context=trust)
        connection.request(*request)
        return connection.getresponse()

    assert send("GET", "/metrics").status == 401
    assert send("GET", "/metrics", None, {"Authorization": f"Bearer {token}"}).status == 200
    assert send("POST", "/sign-in", f"token={token}").headers["Set-Cookie"].endswith("SameSite=Strict; Secure")


def test_probes_over_tls_are_answered_while_idle_connections_fill_the_limit(sim, launch, tmp_path):
    write_certificate(tmp_path)
    (tmp_path / "tls.toml").write_text(f"""
        max_connections = 50
        tls = {{ cert_file = "cert.pem", key_file = "key.pem" }}
        clouds.aws = {{ provider = "aws", region = "us-east-1", endpoint = "{sim.url}" }}
    """)
    gateway = launch(BINARY, "serve", "--config", "tls.toml", "--listen", "127.0.0.1:{port}")
    eventually(lambda: "listening" in gateway.log.read_text())
    address = gateway.url.removeprefix("http://")
    trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")

    def status(path):
        connection = http.client.HTTPSConnection(address, timeout=60, context=trust)
        connection.request("GET", path)
        return connection.getresponse().status

    never_shake_hands = [http.client.HTTPConnection(address) for _ in range(300)]
    for connection in never_shake_hands:
        connection.connect()
    assert [status("/healthz"), status("/readyz"), status("/v1/clouds")] == [200, 200, 503]
