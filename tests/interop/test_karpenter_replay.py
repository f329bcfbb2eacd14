"""A small run of the benchmarks' replay of Karpenter."""

import os
import subprocess
import sys

from conftest import BINARY, ROOT


def test_no_node_is_missed_while_ec2_lags_unless_writes_bypass_the_gateway():
    command = [sys.executable, "-m", "karpenter", "misses", "--nodes", "60", "--speed", "10"]
    environment = {**os.environ, "FLEETGATE_BIN": os.path.abspath(BINARY)}
    done = subprocess.run(command, cwd=ROOT / "benches", env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
