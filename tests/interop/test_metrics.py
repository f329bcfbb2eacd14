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
from postgres import postgres

ALERTS = ROOT / "deploy/chart/alerts.yml"
DASHBOARD = json.loads((ROOT / "deploy/grafana.json").read_text())
METRIC = r"(?:fleetgate|process)_\w+"


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def start(sim, serve, tmp_path):
    """Starts a gateway with every source of metrics, and has it batch a lookup and read a node group."""
    write_certificate(tmp_path)
    tls = 'tls = { cert_file = "cert.pem", key_file = "key.pem", client_ca_file = "cert.pem" }'
    autoscaler = f'autoscalers.blue = {{ cloud = "aws", listen = "127.0.0.1:0", {tls} }}'
    cloud = f'events_queue = "{sim.ok("PUT", "/_sim/queues/events")["url"]}"\nnode_groups = [{{ id = "workers" }}]'

    def started(database=None):
        replica = '\nreplica.address = "127.0.0.1"' if database else ""
        gateway = serve(sim, cloud, top=autoscaler + replica, database=database)
        eventually(lambda: gateway.request("GET", "/readyz")[0] == 200)
        eventually(lambda: gateway.ok("GET", "/v1/stats")["clouds"][0]["events"]["state"] == "healthy")
        gateway.ok("GET", f"/v1/clouds/aws/instances/{sim.ok('GET', '/_sim/instances')['ids'][0]}")
        gateway.ok("GET", "/v1/clouds/aws/node-groups/workers")
        return gateway

    return started


@pytest.fixture
def gateway(start):
    return start()


@pytest.fixture
def database():
    with postgres() as url:
        yield url


@pytest.fixture
def replicas(database, start):
    """The active one, and a standby."""
    active, standby = start(database), start(database)
    # These series come up to five seconds after the lease.
    eventually(lambda: "fleetgate_autoscaler_" in active.ok("GET", "/metrics"))
    return active, standby


@pytest.fixture
def metrics(gateway):
    return gateway.ok("GET", "/metrics")


def test_promtool_accepts_the_metrics(metrics):
    promtool("check", "metrics", text=metrics)
    assert "# TYPE fleetgate_cache_requests_total counter" in metrics
    assert 'fleetgate_batch_size_bucket{le="+Inf",cloud="aws"} 1' in metrics


def test_promtool_accepts_the_metrics_of_replicas_and_a_standby_repeats_no_cloud(replicas):
    active, standby = (replica.ok("GET", "/metrics") for replica in replicas)
    promtool("check", "metrics", text=active)
    promtool("check", "metrics", text=standby)
    # The dashboard's sums, and the alerts of clouds, would count it twice.
    assert 'cloud="aws"' in active and 'cloud="aws"' not in standby


def test_the_alerts_and_the_manual_name_the_metrics_that_exist(replicas):
    metrics = replicas[0].ok("GET", "/metrics")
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


@pytest.fixture
def scrape(launch, tmp_path):
    """Starts a Prometheus on some gateways. Returns a function from a dashboard's query to its numbers."""

    def started(*gateways):
        targets = [gateway.url.removeprefix("http://") for gateway in gateways]
        job = {"job_name": "fleetgate", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        files = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        prometheus = launch("prometheus", *files, "--web.listen-address=127.0.0.1:{port}")

        def numbers(query):
            query = query.replace("$job", "fleetgate").replace("$cloud", ".+").replace("$__rate_interval", "1m")
            status, reply = prometheus.request("GET", f"/api/v1/query?query={urllib.parse.quote(query)}")
            assert status in (200, 503), reply
            values = [series["value"][1] for series in reply["data"]["result"]] if status == 200 else []
            return sorted(float(value) for value in values if value != "NaN")

        return numbers

    return started


def dashboard_queries(panels):
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        queries.append(f"count by ({label}) ({series}) unless on ({label}) vector(0)")
    assert len(queries) > 20
    return queries


def expect_data(numbers, queries, gateway):
    def has_a_number(query):
        # Ratios and quantiles need traffic.
        gateway.ok("GET", "/v1/clouds/aws/instances?limit=1", headers={"Cache-Control": "no-cache"})
        return numbers(query)

    for query in queries:
        print(query)
        eventually(lambda query=query: has_a_number(query))


def test_on_sqlite_every_grafana_panel_has_data_unless_it_says_why_not(gateway, scrape):
    panels = [panel for panel in DASHBOARD["panels"] if "noValue" not in panel["fieldConfig"]["defaults"]]
    expect_data(scrape(gateway), dashboard_queries(panels), gateway)


def test_on_replicas_every_grafana_query_has_data_and_the_figures_follow_a_takeover(replicas, scrape):
    (active, standby), numbers = replicas, scrape(*replicas)
    expect_data(numbers, dashboard_queries(DASHBOARD["panels"]), standby)

    def shown(title):
        [panel] = [panel for panel in DASHBOARD["panels"] if panel["title"] == title]
        return [numbers(target["expr"]) for target in panel["targets"]]

    eventually(lambda: shown("Active replica") == [[0, 1]] and shown("Replicas") == [[2], [2], [2], [0]])
    eventually(lambda: any(shown("Requests passed to the active replica")[0]))
    active.process.terminate()
    eventually(lambda: shown("Active replica") == [[1]] and shown("Replicas") == [[1], [1], [1], [0]])
    eventually(lambda: shown("Cloud state") == [[1]])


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
