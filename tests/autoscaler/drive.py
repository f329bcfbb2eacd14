"""Runs a real Cluster Autoscaler on each simulated cloud, and prints a table. The exit status is 1 if any run fails."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from autoscaler import prefer, start_autoscaler
from clouds import PROVIDERS, start_gateway, start_simulator
from cluster import PROGRAMS, start_cluster
from processes import Failure, Processes, find
from scenario import STEPS, Scenario


def drive(processes: Processes, programs: dict[str, Path], provider: str, tls: bool) -> list[str]:
    cluster = start_cluster(processes, programs)
    sim = start_simulator(processes, programs["fleetgate"])
    scenario = Scenario(processes, cluster.api, sim, provider)
    prefer(cluster, scenario.first.id)
    config = start_gateway(processes, programs["fleetgate"], sim, provider, tls)
    autoscaler = start_autoscaler(processes, programs["autoscaler"], cluster, config)
    times = [f"{seconds:.0f} s" for seconds in scenario.play(autoscaler)]
    return [*times, str(autoscaler.loops()), str(scenario.writes())]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/autoscaler/run", description=__doc__)
    parser.add_argument("autoscaler", help="the Cluster Autoscaler binary")
    parser.add_argument("--provider", action="append", choices=PROVIDERS, help="may be repeated; the default is all")
    parser.add_argument("--programs", metavar="FOLDER", help=f"holds {', '.join(PROGRAMS)}; the default is PATH")
    parser.add_argument("--tls", action="store_true", help="reach the gateway over mutual TLS")
    parser.add_argument("--keep", action="store_true", help="keep the logs, as after a failure")
    options = parser.parse_args()
    programs = {name: find(name, options.programs) for name in PROGRAMS}
    programs |= {"autoscaler": find(options.autoscaler), "fleetgate": find(os.environ["FLEETGATE_BIN"])}
    # Unwinds, so that the programs are ended too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    folder, failed = Path(tempfile.mkdtemp(prefix="fleetgate-autoscaler-")), False
    columns = ["Cloud", *STEPS, "Loops", "Writes"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    for provider in dict.fromkeys(options.provider or PROVIDERS):
        try:
            with Processes(folder / provider) as processes:
                print(f"| {provider} | {' | '.join(drive(processes, programs, provider, options.tls))} |", flush=True)
        except (Failure, OSError) as failure:
            print(f"{provider} failed: {failure}", file=sys.stderr)
            failed = True
    if failed or options.keep:
        print(f"The logs are in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
