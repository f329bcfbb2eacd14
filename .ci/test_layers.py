"""The check of the layers, on small crates that each break one rule."""

import subprocess
import sys
from pathlib import Path

import pytest

SOUND = {
    "api/mod.rs": "pub use self::state::AppState;",
    "api/state.rs": "use crate::service::Fleet;",
    "api/rest/mod.rs": "use crate::api::AppState;",
    "api/rest/reply.rs": "use super::routes;",
    "api/ec2.rs": "use super::{AppState, state};",
    "service/mod.rs": "pub use self::fleet::Fleet;",
    "service/fleet.rs": "use super::images::Images;",
    "service/images.rs": "use crate::{clock::Clock, flow::cache};",
    "flow/mod.rs": "",
    "flow/cache.rs": "",
    "clock.rs": "",
    "sim/mod.rs": "use crate::clock::Clock;",
}


def check(folder, changes):
    for name, code in {**SOUND, **changes}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    script = Path(__file__).with_name("layers.py")
    result = subprocess.run([sys.executable, script, folder], capture_output=True, text=True)
    return result.returncode, result.stderr


@pytest.mark.parametrize(
    "code",
    [
        "",
        "// use crate::service::Fleet;",
        'const QUOTE: char = \'"\'; const TEXT: &str = "crate::service::Fleet";',
        "#[cfg(test)]\nmod tests {\n    use crate::service::Fleet;\n}\n",
    ],
)
def test_comments_strings_and_tests_are_not_imports(tmp_path, code):
    assert check(tmp_path, {"flow/cache.rs": code}) == (0, "")


@pytest.mark.parametrize(
    ("file", "code", "fault"),
    [
        ("flow/cache.rs", "use crate::service::Fleet;", "up the layers: flow::cache imports service::fleet"),
        ("flow/cache.rs", "use crate::{clock, service::{self as s}};", "up the layers: flow::cache imports service"),
        ("flow/cache.rs", "fn f() { super::super::service::start() }", "up the layers: flow::cache imports service"),
        ("api/ec2.rs", "use super::rest::reply::to_json;", "into a door: api::ec2 imports api::rest::reply"),
        ("api/state.rs", "use super::ec2::*;", "into a door: api::state imports api::ec2"),
        ("server.rs", "use crate::api::rest::routes;", "into a door: server imports api::rest"),
        ("api/grpc/mod.rs", "use crate::api::ec2::Fault;", "into a door: api::grpc imports api::ec2"),
        ("service/images.rs", "use super::Fleet;", "service::images imports service::fleet"),
        ("sim/mod.rs", "use crate::flow::cache;", "from the simulator: sim imports flow::cache"),
        ("clock.rs", "use crate::sim::Sim;", "into the simulator: clock imports sim"),
        ("extra.rs", "use crate::clock::Clock;", "in no layer: extra imports clock"),
    ],
)
def test_a_broken_rule_fails_and_is_named(tmp_path, file, code, fault):
    status, output = check(tmp_path, {file: code})
    assert status == 1
    assert fault in output
