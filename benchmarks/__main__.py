"""Measures routingplane against its targets, and exits with 1 if it misses one. Run it on a quiet machine."""

import argparse
import signal
import sys
import time
import traceback

from benchmarks.beside_peers import gateway, latency
from benchmarks.deciding import engine
from benchmarks.judge import judge
from benchmarks.pools import pool
from benchmarks.release import release
from benchmarks.report import Result, report
from benchmarks.rollouts import rollouts
from benchmarks.routing import route, scale, sql
from benchmarks.scale import processes
from benchmarks.sessions import sessions
from benchmarks.soak import soak
from benchmarks.spend import spend
from benchmarks.stage import Stage
from benchmarks.streams import streams
from benchmarks.tenants import locked, tenants
from benchmarks.translation import agent, chunks, translate
from benchmarks.wallets import wallets
from benchmarks.worker import idle, resume

USUAL = (
    *(idle, engine, route, sql, gateway, latency, translate, chunks, agent, pool, wallets, judge),
    *(scale, locked, resume, tenants, streams, spend, processes, release),
)
MEASURES = {measure.__name__: measure for measure in (*USUAL, rollouts, sessions, soak)}


def main() -> int:
    listing = "\n".join(f"  {name:11}{measure.__doc__}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(
        "make bench", description=__doc__, epilog=f"measures:\n{listing}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measures", nargs="*", help="default: all but the last three")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=int, default=3, help="the length of a round; default: %(default)s")
    parser.add_argument("--minutes", type=float, default=30, help="the length of the soak; default: %(default)s")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"no such measure: {', '.join(sorted(unknown))}. Choose from {', '.join(MEASURES)}.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    results: list[Result] = []
    broken = []
    try:
        with Stage(options.rounds, options.seconds, options.minutes) as stage:
            for measure in [MEASURES[name] for name in options.measures] or USUAL:
                print(measure.__name__, flush=True)
                began = time.monotonic()
                try:
                    results += measure(stage)
                except (Exception, SystemExit):
                    traceback.print_exc()
                    broken.append(measure.__name__)
                print(f"  took {time.monotonic() - began:.0f} s", flush=True)
    finally:
        status = report(results)
    if broken:
        print(f"Could not measure: {', '.join(broken)}")
    return status or bool(broken)


if __name__ == "__main__":
    sys.exit(main())
