"""The demo as a new user meets it: its commands and the README's work as pasted, and its world moves."""

import os
import re
import subprocess

import pytest
from conftest import BINARY, ROOT, TOOLS, eventually

CLOUDS = ["aws", "oci", "tencent"]


@pytest.fixture
def start_demo(launch):
    def start(*flags):
        demo = launch(BINARY, "demo", "--listen", "127.0.0.1:{port}", *flags)
        eventually(lambda: "/increase" in demo.log.read_text())
        return demo

    return start


def curl_lines(text):
    return re.findall(r"^curl .*", text.replace("\\\n", " "), re.MULTILINE)


def paste(line, server, folder):
    """Runs `line` in a shell whose curl fails on an error status, and returns its output."""
    assert set(re.findall(r"https?://[^/\s'\"]+", line)) == {server.url}, f"{line} must address only {server.url}"
    (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\nmax-time = 60\n")
    environment = {**os.environ, "CURL_HOME": str(folder), "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", line], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    assert not re.search(r'"items": ?\[\]', done.stdout), f"{line} shows nothing"
    return done.stdout


def test_printed_commands_work_as_pasted(start_demo, tmp_path):
    demo = start_demo()
    lines = curl_lines(demo.log.read_text())
    assert len(lines) >= 5
    for line in lines:
        paste(line, demo, tmp_path)
    assert "fleetgate; hit" in paste(lines[0], demo, tmp_path)
    for page in re.findall(r"^[A-Z][\w ]+: (http\S+)$", demo.log.read_text(), re.MULTILINE):
        assert "<html" in paste(f"curl -L {page}", demo, tmp_path)


def test_readme_commands_work_as_pasted(start_demo, tmp_path):
    demo = start_demo()
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    script = re.sub(r"(http://)?127\.0\.0\.1:8080", demo.url, "".join(blocks))
    variables = dict(re.findall(r"^([A-Z_]+)=(\S+)$", script, re.MULTILINE))
    lines = curl_lines(script)
    assert lines
    for line in lines:
        used = "".join(f"{name}={value}; " for name, value in variables.items() if f"${name}" in line)
        paste(used + line, demo, tmp_path)


def test_the_simulators_printed_commands_work_as_pasted(sim, tmp_path):
    eventually(lambda: "/_sim/calls" in sim.log.read_text())
    outputs = [
        paste(line, sim, tmp_path) for line in re.findall(r"^(?:curl |AWS_).*", sim.log.read_text(), re.MULTILINE)
    ]
    assert '"AutoScalingGroupName": "workers"' in outputs[0]
    assert '"DescribeAutoScalingGroups":1' in outputs[-1]


def test_groups_scale_and_reservations_fill(start_demo):
    demo = start_demo()

    def scaled():
        applied = demo.ok("GET", "/v1/operations?state=applied")["items"]
        return {operation["cloud"] for operation in applied if operation["client"] == "autoscaler"}

    def used():
        reservations = demo.ok("GET", "/v1/clouds/aws/reservations")["items"]
        return sum(reservation["total"] - reservation["available"] for reservation in reservations)

    at_first = used()
    eventually(lambda: used() >= at_first + 3)
    eventually(lambda: scaled() == set(CLOUDS))


def test_it_names_its_simulator_and_has_a_costly_query_and_a_refused_request_to_find(start_demo):
    demo = start_demo()
    simulator = re.search(r"^Simulator .*: (http://127\.0\.0\.1:\d+)$", demo.log.read_text(), re.MULTILINE)[1]
    calls = subprocess.run(["curl", "-fsS", f"{simulator}/_sim/calls"], capture_output=True, text=True, check=True)
    assert "actions" in calls.stdout

    eventually(lambda: demo.ok("GET", "/v1/requests?client=discovery&outcome=refused")["items"])
    refused = demo.ok("GET", "/v1/requests?client=discovery&outcome=refused")["items"][0]
    assert refused["cloud_code"] and refused["cloud_request_id"]
    eventually(lambda: "Cache-Control" in str(demo.ok("GET", "/v1/queries?client=discovery")))


def test_without_traffic_it_shows_three_clouds_a_failed_launch_and_classes_in_both_states(start_demo):
    demo = start_demo("--no-traffic")
    assert [cloud["name"] for cloud in demo.ok("GET", "/v1/clouds")["items"]] == CLOUDS
    for cloud in CLOUDS:
        groups = demo.ok("GET", f"/v1/clouds/{cloud}/node-groups")["items"]
        assert len(groups) >= 3 and not any(group["error"] for group in groups)
    eventually(lambda: "sufficient g4dn.xlarge capacity" in str(demo.ok("GET", "/v1/clouds/aws/node-groups/gpu/nodes")))

    classes = demo.ok("GET", "/v1/clouds/aws/node-classes")["items"]
    conditions = [condition for node_class in classes for condition in node_class["status"]["conditions"]]
    assert {condition["status"] for condition in conditions if condition["type"] == "AMIsReady"} == {"True", "False"}
    assert [operation["kind"] for operation in demo.ok("GET", "/v1/operations")["items"]] == ["register"] * 2
