"""The OpenAPI document is complete, its examples work, and the gateway keeps to it whatever it is sent.

CONTRACT_EXAMPLES=500 fuzzes for longer, and CONTRACT_SEED chooses other inputs.
"""

import json
import os
import re
import subprocess
from urllib.parse import urlsplit

import jsonschema
import openapi_spec_validator
import pytest
import sample_gateway
import schemathesis
from conftest import BINARY, TOOLS
from sample_gateway import GROUP, RESERVATION, TOKEN

PUBLIC = {"/healthz", "/readyz"}
AWS = "/v1/clouds/aws"
CONFORMANCE = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
REFUSALS = ["negative_data_rejection", "ignored_auth", "unsupported_method", "allow_header_conformance"]


@pytest.fixture(scope="module")
def document():
    return json.loads(subprocess.run([BINARY, "openapi"], capture_output=True, check=True).stdout)


@pytest.fixture
def gateway(sim, serve, tmp_path):
    return sample_gateway.start(sim, serve, tmp_path)


def operations(document):
    return [(path, method, it) for path, methods in document["paths"].items() for method, it in methods.items()]


def resolve(document, schema):
    return document["components"]["schemas"][schema["$ref"].split("/")[-1]] if "$ref" in schema else schema


def examples_in(node):
    return [node["example"]] if "example" in node else node.get("examples", [])


def own_examples(document, holder):
    """The examples of a parameter or a body, given on it or on its schema."""
    return examples_in(holder) or examples_in(resolve(document, holder.get("schema", {})))


def shows_example(document, schema):
    schema = resolve(document, schema)
    parts = [*schema.get("properties", {}).values(), *schema.get("allOf", []), *schema.get("oneOf", [])]
    parts += [schema["items"]] if "items" in schema else []
    return bool(examples_in(schema)) or any(shows_example(document, part) for part in parts)


def omissions(document, path, operation):
    responses, parameters = operation["responses"], operation.get("parameters", [])
    errors = {status: response for status, response in responses.items() if status >= "400"}
    requests = operation.get("requestBody", {}).get("content", {}).values()
    replies = [body for response in responses.values() for body in response.get("content", {}).values()]
    needs = {
        "a readable id": re.fullmatch(r"[a-z]+(_[a-z]+)+", operation["operationId"]),
        "a summary and a description": operation.get("summary") and operation.get("description"),
        "a described tag": operation.get("tags") in [[tag["name"]] for tag in document["tags"]],
        "its security": operation["security"] == ([] if path in PUBLIC else [{"token": []}]),
        "a success": any(status.startswith("2") for status in responses),
        "described responses": all(response["description"] for response in responses.values()),
        "the common errors": path in PUBLIC or {"400", "401", "403", "429", "503"} <= set(errors),
        "errors as problems": all(
            list(it.get("content", {})) == ["application/problem+json"] for it in errors.values()
        ),
        "described parameters": all(it.get("description") for it in parameters),
        "examples of the path": all(own_examples(document, it) for it in parameters if it["in"] == "path"),
        "an example request": all(own_examples(document, body) for body in requests),
        "example replies": all(examples_in(it) or shows_example(document, it["schema"]) for it in replies),
    }
    return [need for need, met in needs.items() if not met]


def test_every_operation_is_fully_described(document):
    openapi_spec_validator.validate(document)
    lacking = {f"{method} {path}": omissions(document, path, it) for path, method, it in operations(document)}
    assert {name: needs for name, needs in lacking.items() if needs} == {}


def test_every_example_matches_its_schema(document):
    def visit(node):
        if isinstance(node, dict):
            for example in examples_in(node):
                schema = {**node.get("schema", node), "components": document["components"]}
                jsonschema.Draft202012Validator(schema).validate(example)
                yield example
        for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else []:
            yield from visit(child)

    assert len(list(visit(document))) > 100


def make_things(gateway):
    """Makes what the examples need from the gateway. Returns the ids that it chose, by the collection they are in."""

    def make(method, path, body):
        return gateway.ok(method, path, body, token=TOKEN)

    make("PUT", f"{AWS}/node-groups/{GROUP}/registration", {})
    make("PUT", f"{AWS}/node-classes/web", {"ami_selector_terms": [{"name": "golden-*"}]})
    return {
        "claims": make("POST", f"{AWS}/reservations/{RESERVATION}/claims", {"count": 1})["id"],
        "operations": make("POST", f"{AWS}/node-groups/{GROUP}/increase", {"delta": 2})["id"],
        "freezes": make("POST", "/v1/freezes", {"cloud": "aws", "node_group": "gpu", "reason": "a test"})["id"],
    }


def path_values(document, path, operation, made):
    """The examples of the path's parameters, but for the ids that the gateway chooses."""
    parameters = [it for it in operation.get("parameters", []) if it["in"] == "path"]
    values = {it["name"]: own_examples(document, it)[0] for it in parameters}
    return values | {name: made[kind] for kind, name in re.findall(r"(\w+)/\{(\w+)\}", path) if kind in made}


def test_every_example_request_succeeds_and_its_reply_matches(document, sim, serve, tmp_path):
    schema, refusals, gateway = schemathesis.openapi.from_dict(document), {}, None
    for path, method, operation in sorted(operations(document), key=lambda entry: entry[1] != "get"):
        if gateway is None:
            gateway = sample_gateway.start(sim, serve, tmp_path)
            made = make_things(gateway)
        example = {"path_parameters": path_values(document, path, operation, made)}
        # The explorer fills in every example, so they must work together.
        in_query = [it for it in operation.get("parameters", []) if it["in"] == "query"]
        example["query"] = {it["name"]: value for it in in_query for value in own_examples(document, it)[:1]}
        for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
            example |= {"media_type": media_type, "body": own_examples(document, body)[0]}
        case = schema[path][method].Case(**example)
        reply = case.call(base_url=gateway.url, headers={"Authorization": f"Bearer {TOKEN}"})
        case.validate_response(reply, checks=[getattr(schemathesis.checks, name) for name in CONFORMANCE])
        if reply.status_code >= 300:
            refusals[operation["operationId"]] = reply.text
        if method != "get":
            gateway.process.terminate()
            gateway.process.wait()
            gateway = None
    assert refusals == {}


def test_the_clouds_failures_are_reported_as_documented(document, sim, gateway):
    schema = schemathesis.openapi.from_dict(document)
    increase = schema["/v1/clouds/{cloud}/node-groups/{id}/increase"]["post"]
    checks = [getattr(schemathesis.checks, name) for name in CONFORMANCE if name != "not_a_server_error"]
    for group, fault, expected in [
        ("web", "denied", (502, "cloud-denied", "rejected")),
        ("batch-arm", "drop_request", (504, "outcome-unknown", "unknown")),
    ]:
        sim.ok("POST", "/_sim/faults", {"action": "SetDesiredCapacity", "containing": group, "fault": fault})
        names = {"cloud": "aws", "id": group}
        case = increase.Case(path_parameters=names, body={"delta": 1}, media_type="application/json")
        reply = case.call(base_url=gateway.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
        case.validate_response(reply, checks=checks)
        problem = reply.json()
        assert (reply.status_code, problem["code"], problem["operation"]["state"]) == expected


def fuzzing_settings(document, sim, made):
    """Mostly real names in the path, so that generated requests get past the lookups."""
    pools = [group["id"] for group in sim.ok("GET", "/_sim/groups")["items"] if group["name"] == GROUP]
    text = ""
    for path, _, operation in operations(document):
        values = {name: [value] for name, value in path_values(document, path, operation, made).items()}
        if "/node-groups/{id}" in path:
            values = {"cloud": ["aws", "aws", "tencent", "oci"], "id": [GROUP, *pools]}
        if not values:
            continue
        name = operation["operationId"]
        text += f'[[operations]]\ninclude-operation-id = "{name}"\n'
        for key in values:
            text += f'parameters."path.{key}" = {{ dictionary = "{name}_{key}", probability = 0.9 }}\n'
        for key, choices in values.items():
            text += f"[dictionaries.{name}_{key}]\nvalues = {json.dumps(choices)}\n"
    return text


def test_schemathesis_finds_no_server_error_and_no_mismatch(document, sim, gateway, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(fuzzing_settings(document, sim, make_things(gateway)))
    reached = set()
    # Freezes come last, or they would refuse the other writes.
    for selection in ["--exclude-path-regex", "--include-path-regex"]:
        command = [TOOLS / "schemathesis", "run", f"{gateway.url}/openapi.json", selection, "/freezes"]
        command += ["--header", f"Authorization: Bearer {TOKEN}", "--checks", ",".join(CONFORMANCE + REFUSALS)]
        command += ["--seed", os.environ.get("CONTRACT_SEED", "1"), "--generation-database", "none"]
        command += ["--max-examples", os.environ.get("CONTRACT_EXAMPLES", "15"), "--suppress-health-check", "all"]
        command += ["--phases", "examples,coverage,fuzzing", "--request-timeout", "60", "--report-har-path", "log.har"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        entries = json.loads((tmp_path / "log.har").read_text())["log"]["entries"]
        successes = [entry["request"] for entry in entries if 200 <= entry["response"]["status"] < 300]
        reached |= {f"{request['method'].lower()} {urlsplit(request['url']).path}" for request in successes}

    def was_reached(path, method):
        return any(re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", f"{method} {path}"), request) for request in reached)

    # One write can rule out another, such as a removal at the minimum size, but most must have got through.
    missed = [it["operationId"] for path, method, it in operations(document) if not was_reached(path, method)]
    assert len(missed) <= len(operations(document)) // 8, missed
