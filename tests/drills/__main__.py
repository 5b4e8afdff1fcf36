"""Breaks each part of a deployment in turn, under load, and exits with 1 if a promise of docs/faults.md is broken."""

import argparse
import signal
import sys

from benchmarks.provider import Provider
from tests.drills.drill import drill
from tests.drills.faults import FAULTS
from tests.drills.traffic import prepare
from tests.support import programs
from tests.support.deployment import Deployment


def main():
    names = [fault.name for fault in FAULTS]
    parser = argparse.ArgumentParser("make drills", description=__doc__)
    parser.add_argument("faults", nargs="*", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--short", action="store_true", help="one fault of each kind")
    parser.add_argument("--seconds", type=float, default=3, help="how long an outage is watched; default: %(default)s")
    parser.add_argument("--logs", action="store_true", help="print what the servers logged")
    options = parser.parse_args()
    if unknown := set(options.faults) - set(names):
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    if missing := programs.missing_services():
        parser.error(f"not installed: {', '.join(missing)}")
    chosen = [fault for fault in FAULTS if fault.name in (options.faults or names) and fault.short >= options.short]

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    failed = 0
    # One deployment for all, so that whatever a fault leaves broken shows in the drills after it.
    with Deployment(services=True, webs=2, durable=True) as deployment, Provider(deployment.directory) as provider:
        prepare(deployment, provider.url)
        try:
            for fault in chosen:
                outcome = drill(deployment, provider.url, fault, options.seconds)
                failed += bool(outcome.failures)
                print(f"{'FAILED' if outcome.failures else 'passed'}  {fault.name:18}{outcome.summary}", flush=True)
                for failure in outcome.failures:
                    print(f"        {failure}", flush=True)
        finally:
            if options.logs:
                print(deployment.logs)
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
