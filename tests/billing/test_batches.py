"""Several moves in one commit come out as they would one after another."""

import msgspec
import pytest

from billing import ledger
from billing.ledger import Line, Overtaken, Shortfall
from billing.models import Ticket
from billing.payers import payers
from routingplane.core import database
from routingplane.pipeline.spending import posting, spender_of
from routingplane.pipeline.transitions import advanced
from rules.engine.money import NANO
from tests.billing.world import NOW, ask, budget, cancel, kinds, standing

pytestmark = pytest.mark.usefixtures("world")


def release(record):
    cancelled = advanced(record, status="cancelled", held=None)
    return posting(cancelled, [Line("release", -record.held)], NOW), ()


def one_dollar_more(record):
    limits = payers.fresh()["default"].limits_for(spender_of(record))
    return posting(advanced(record, held=record.held + NANO), [Line("hold", NANO)], NOW), limits


def outcomes(*moves):
    return [each and type(each) for each in ledger.post_all(moves)]


def test_a_move_that_was_booked_before_frees_no_room_and_stops_no_other():
    budget(3)
    stale, first, second = [ask(now=NOW.replace(second=n)) for n in range(3)]
    cancel(stale)
    assert outcomes(release(stale), one_dollar_more(first), one_dollar_more(second)) == [Overtaken, None, Shortfall]
    assert standing() == (0, 3)
    assert [kinds(each) for each in (stale, first, second)] == [["hold", "release"], ["hold", "hold"], ["hold"]]


def test_of_two_moves_from_one_state_the_first_is_booked():
    budget(3)
    record = ask()
    assert outcomes(one_dollar_more(record), release(record)) == [None, Overtaken]
    assert (standing(), Ticket.objects.get().status) == ((0, 2), "run")


def test_a_ticket_shows_the_last_of_its_moves():
    budget(3)
    record = ask()
    raised = advanced(record, held=2 * NANO)
    assert outcomes(one_dollar_more(record), release(raised)) == [None, None]
    assert (standing(), *Ticket.objects.values_list("status", "revision")) == ((0, 0), ("cancelled", 2))


def test_a_move_that_was_booked_before_is_not_said_to_lack_room():
    budget(2)
    record = ask()
    assert [*outcomes(one_dollar_more(record)), *outcomes(one_dollar_more(record))] == [None, Overtaken]


@pytest.mark.skipif(not database.is_postgres(), reason="needs PostgreSQL")
@pytest.mark.parametrize("function", ["billing_book", "billing_post_all"])
def test_an_empty_batch_books_nothing(function):
    assert database.call(function, b'{"locks": [], "budgets": [], "orders": []}') == "[]"


@pytest.mark.skipif(not database.is_postgres(), reason="needs PostgreSQL")
def test_a_call_of_the_last_release_that_began_before_the_migration_can_end():
    budget(3)
    record = ask()
    order = {"posting": release(record)[0], "guards": [], "held": -record.held, "cost": 0}
    assert database.call("billing_post", msgspec.json.encode(order)) is None
    assert (standing(), kinds(record)) == ((0, 0), ["hold", "release"])
