"""The admin's rule list under the largest policy, against the same page under a policy that just fills it."""

import sys
from statistics import median
from time import perf_counter

from benchmarks.policies import policy
from benchmarks.report import Result, report
from tests.support.browser import open_browser, open_page, sign_in
from tests.support.deployment import Deployment

SMALL, LARGE, ROUNDS = 100, 10_000, 7


def main() -> int:
    first, usual = {}, {}
    with Deployment(services=False, webs=1) as deployment, open_browser() as browser, open_page(browser) as page:
        sign_in(page, deployment.url, deployment.create_user("operator"))
        for size in (SMALL, LARGE):
            deployment.publish(policy(size, 20))
            seconds = []
            for _ in range(ROUNDS + 1):
                start = perf_counter()
                reply = page.request.get(f"{deployment.url}/admin/rules/rule/", timeout=120_000)
                seconds.append(perf_counter() - start)
                assert reply.ok, reply.status
            first[size], usual[size] = seconds[0], median(seconds[1:])

    def result(measure: str, seconds: dict[int, float], at_most: float | None = None) -> Result:
        basis = f"{seconds[LARGE] * 1000:.0f} ms against {seconds[SMALL] * 1000:.0f} ms"
        return Result(
            f"{measure}, {LARGE:,} rules against {SMALL}", seconds[LARGE] / seconds[SMALL], at_most=at_most, basis=basis
        )

    return report([result("rule list", usual, 2), result("its first view after a change", first)])


if __name__ == "__main__":
    sys.exit(main())
