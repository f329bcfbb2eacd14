"""Has OpenTofu create, change and destroy resources through the TLS proxy. The exit status is 1 if a check fails."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from processes import Failure, Processes, find
from relay import Relay
from stage import GATEWAY_KEY, HOST, TOOL_KEY, Tofu, prepare_tofu, start_cloud, start_gateway

# Each step's command, its value of `changed`, and exactly the writes that it must cause.
STEPS = {
    "Create": ("apply", "false", "RunInstances CreateVolume AttachVolume"),
    "Change": (
        "apply",
        "true",
        "CreateTags CreateTags StopInstances ModifyInstanceAttribute StartInstances ModifyVolume",
    ),
    "Destroy": ("destroy", "true", "DetachVolume DeleteVolume TerminateInstances"),
}


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise Failure(complaint)


def step(tofu: Tofu, cloud: Relay, command: str, changed: str, expected: str) -> list[str]:
    cloud.calls.clear()
    started = time.monotonic()
    tofu.run(command, "-auto-approve", f"-var=changed={changed}")
    seconds = time.monotonic() - started
    # It exits with 2 unless the plan is empty.
    tofu.run("plan", "-detailed-exitcode", f"-var=changed={changed}", *(["-destroy"] if command == "destroy" else []))

    calls = list(cloud.calls)
    writes = [call for call in calls if call.is_write]
    actions = [call.action for call in writes]
    require(all(call.key for call in calls), f"bad signatures: {[call for call in calls if not call.key]}")
    require(Counter(actions) == Counter(expected.split()), f"expected the writes {expected}, and got {writes}")
    require(len({call.body for call in writes}) == len(writes), f"a write arrived twice: {writes}")
    require(all((call.key, call.host) == (TOOL_KEY, HOST) for call in writes), f"not the tool's own writes: {writes}")
    reads = Counter(call.key for call in calls if not call.is_write)
    return [f"{seconds:.0f} s", ", ".join(actions), str(reads[TOOL_KEY]), str(reads[GATEWAY_KEY])]


def check_wrong_secret(tofu: Tofu, cloud: Relay) -> None:
    """Shows that the relay does check what comes through the proxy."""
    # STS would refuse the provider before it called EC2.
    override = "provider aws {\n  skip_credentials_validation = true\n  skip_requesting_account_id = true\n}\n"
    file = tofu.processes.write("override.tf", override)
    output = tofu.run("apply", "-auto-approve", "-var=changed=false", secret="fake-wrong-secret", status=1)
    file.unlink()
    writes = [call for call in cloud.calls if call.is_write]
    require("AuthFailure" in output and writes, f"a wrong secret failed for another reason:\n{output}")
    require(not any(call.key for call in writes), f"a wrong secret was accepted: {writes}")


def check(processes: Processes, programs: dict[str, Path]) -> None:
    cloud = start_cloud(processes, programs["moto"])
    proxy = start_gateway(processes, programs["fleetgate"], cloud)
    tofu = prepare_tofu(processes, programs["tofu"], programs["provider"], cloud, proxy)
    print(f"{tofu.run('version').splitlines()[0]}, {programs['provider'].name}", flush=True)
    check_wrong_secret(tofu, cloud)
    print(
        "A wrong secret is refused.\n\n| Step | Time | Writes | Reads as the tool | As the gateway |\n"
        + "|---" * 5
        + "|"
    )
    for name, details in STEPS.items():
        print(f"| {name} | {' | '.join(step(tofu, cloud, *details))} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/opentofu/run", description=__doc__)
    for name, default in {"tofu": "tofu", "provider": "terraform-provider-aws", "moto": "moto_server"}.items():
        parser.add_argument(f"--{name}", default=default, metavar="PROGRAM", help=f"the default is {default} on PATH")
    parser.add_argument("--keep", action="store_true", help="keep the logs, as after a failure")
    options = parser.parse_args()
    programs = {name: find(getattr(options, name)) for name in ("tofu", "provider", "moto")}
    programs["fleetgate"] = find(os.environ["FLEETGATE_BIN"])
    # Unwinds, so that the programs are ended too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    folder, failed = Path(tempfile.mkdtemp(prefix="fleetgate-opentofu-")), False
    try:
        with Processes(folder / "run") as processes:
            check(processes, programs)
    except (Failure, OSError, subprocess.TimeoutExpired) as failure:
        print(f"failed: {failure}", file=sys.stderr)
        failed = True
    if failed or options.keep:
        print(f"The logs are in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
