"""Prometheus's own tools accept the metrics, the example alerts and the Grafana dashboard's queries,
and the listener speaks TLS."""

import datetime
import http.client
import ipaddress
import json
import re
import ssl
import subprocess
import time
import urllib.parse
from pathlib import Path

import pytest
from conftest import BINARY, ROOT, eventually
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

ALERTS = ROOT / "deploy/chart/alerts.yml"
METRIC = r"(?:fleetgate|process)_\w+"


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def gateway(sim, serve, tmp_path):
    """A gateway with every source of metrics, once it has batched a lookup and read a node group."""
    write_certificate(tmp_path)
    tls = 'tls = { cert_file = "cert.pem", key_file = "key.pem", client_ca_file = "cert.pem" }'
    autoscaler = f'autoscalers.blue = {{ cloud = "aws", listen = "127.0.0.1:0", {tls} }}'
    queue = sim.ok("PUT", "/_sim/queues/events")["url"]
    gateway = serve(sim, f'events_queue = "{queue}"\nnode_groups = [{{ id = "workers" }}]', top=autoscaler)
    eventually(lambda: gateway.ok("GET", "/v1/stats")["clouds"][0]["events"]["state"] == "healthy")
    gateway.ok("GET", f"/v1/clouds/aws/instances/{sim.ok('GET', '/_sim/instances')['ids'][0]}")
    gateway.ok("GET", "/v1/clouds/aws/node-groups/workers")
    return gateway


@pytest.fixture
def metrics(gateway):
    return gateway.ok("GET", "/metrics")


def test_promtool_accepts_the_metrics(metrics):
    promtool("check", "metrics", text=metrics)
    assert "# TYPE fleetgate_cache_requests_total counter" in metrics
    assert 'fleetgate_batch_size_bucket{le="+Inf",cloud="aws"} 1' in metrics


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(metrics):
    promtool("check", "rules", ALERTS)
    # This one has no series until a task has died.
    exposed = set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE)) | {"fleetgate_task_restarts_total"}
    alerted = {name.removesuffix("_bucket") for name in re.findall(METRIC, ALERTS.read_text())}
    assert alerted and alerted <= exposed
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(rf"^\| `({METRIC})`", manual, re.MULTILINE)) == exposed


def test_each_alert_fires_on_its_trouble_and_not_on_a_near_miss():
    cases = Path(__file__).with_name("alerts_test.yml")
    promtool("test", "rules", cases)
    assert re.findall(r'alertname="(\w+)"', cases.read_text()) == re.findall(r"- alert: (\w+)", ALERTS.read_text())


def test_the_process_metrics_agree_with_the_kernel(gateway, metrics):
    values = {name: float(value) for name, value in re.findall(r"^process_(\w+)\S* (\S+)", metrics, re.MULTILINE)}
    process = Path(f"/proc/{gateway.process.pid}")
    [resident_kib] = re.findall(r"VmRSS:\s+(\d+)", (process / "status").read_text())
    [max_files] = re.findall(r"Max open files\s+(\d+)", (process / "limits").read_text())
    assert values["resident_memory_bytes"] == pytest.approx(int(resident_kib) * 1024, rel=0.5)
    assert values["open_fds"] == pytest.approx(len(list((process / "fd").iterdir())), abs=10)
    assert values["max_fds"] == int(max_files)
    assert values["start_time_seconds"] == pytest.approx(time.time(), abs=600)
    assert 0 < values["cpu_seconds_total"] < 600


def test_every_query_of_the_grafana_dashboard_has_data_in_a_real_prometheus(gateway, launch, tmp_path):
    job = {"job_name": "fleetgate", "static_configs": [{"targets": [gateway.url.removeprefix("http://")]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    prometheus = launch(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:{port}",
    )
    dashboard = json.loads((ROOT / "deploy/grafana.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series}) unless on ({label}) vector(0)")

    def has_a_number(query):
        # Ratios and quantiles need traffic.
        gateway.ok("GET", "/v1/clouds/aws/instances?limit=1", headers={"Cache-Control": "no-cache"})
        query = query.replace("$job", "fleetgate").replace("$cloud", ".+").replace("$__rate_interval", "1m")
        status, reply = prometheus.request("GET", f"/api/v1/query?query={urllib.parse.quote(query)}")
        assert status in (200, 503), reply
        return status == 200 and any(series["value"][1] != "NaN" for series in reply["data"]["result"])

    assert len(queries) > 20
    for query in queries:
        print(query)
        eventually(lambda query=query: has_a_number(query))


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
