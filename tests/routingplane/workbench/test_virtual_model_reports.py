"""What the dashboard and statements say about virtual models and prompt caches."""

import pytest

from billing import projects
from routingplane.audit.record import Call
from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from rules.engine.pricing import Tokens
from tests.routingplane.audit.traffic import NOON, ask, catch_up, settle

PRICE = {"input": 10, "output": 10, "cache_read": 1, "cache_write": 12}
SIZE = 100_000


@pytest.fixture
def analyst(set_policy, staff):
    """A session writes its cache on one model, reads it, and then fails over to the other. One more call is plain."""
    pool = {"id": "pool", "name": "The pool", "provider": "system", "target": {"model": "a", "fallbacks": ["b"]}}
    set_policy(items=[*({"id": id, "provider": "acme", "price": PRICE} for id in "ab"), pool])
    projects.save_project("shop", projects.ProjectTerms())
    turn = {"model": "pool", "project": "shop", "session_id": "reported", "input_tokens": SIZE}
    settle(ask(**turn), Tokens(SIZE, cache_write=SIZE))
    settle(ask(**turn), Tokens(SIZE, cache_read=SIZE))
    run_inline(settling.settle(ask(**turn), Call("b", "ok", Tokens(SIZE, cache_write=SIZE)), now=NOON))
    settle(ask(model="a"), SIZE)
    catch_up()
    return staff("analyst")


def test_the_hit_rate_the_saving_and_the_loss_to_switching_by_virtual_model_and_project(analyst):
    page = analyst.get("/admin/", {"tab": "caching", "since": "2026-03-10", "until": "2026-03-10"})
    headline, *blocks = page.context["blocks"]
    assert [each.text for each in headline.figures.values()] == ["25.0%", "$0.500", "$1.10", "$3.50"]
    tables = {each.title: {row[0].text: [cell.text for cell in row[3:]] for row in each.rows} for each in blocks[2:]}
    pooled, plain = ["33.3%", "$2.50", "$0.500", "1", "$1.10"], ["0.0%", "$1.00", "$0.00", "0", "$0.00"]
    assert tables["By virtual model"] == {"The pool": pooled, "Asked for by name or tier": plain}
    assert tables["By project"] == {"shop": pooled, "default": plain}
    assert len(analyst.get(headline.figures["Lost to switching"].link).context["rows"]) == 1


def test_a_statement_has_a_line_for_each_virtual_model_whatever_served_it(analyst):
    lines = analyst.get("/admin/money/statements/", {"month": "2026-03", "by": "requested"}).context["lines"]
    assert [(project, value, sums.calls, sums.cost / 1e9) for project, value, name, sums in lines] == [
        ("shop", "pool", 3, 2.5),
        ("default", "a", 1, 1),
    ]
    assert lines[0][2] == "The pool"
