"""The events that can be alerts, and the sentence for each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.utils.translation import gettext_noop

from rules.review.diff import printable

# With these limits a full message stays below Slack's 3,000 characters a section and Feishu's 20 KB a message.
_MAX_NAME = 40
_MAX_REASON = 100
_MAX_SENTENCE = 400
Data = dict[str, Any]


class Event(NamedTuple):
    """`page` is the name of the admin URL that the message links to. Only the admin translates `title`."""

    title: str
    page: str
    sentence: Callable[[str, Data], str]


def _clipped(text: object, limit: int) -> str:
    line = printable(str(text))
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def _quoted(name: object) -> str:
    return f'"{_clipped(name, _MAX_NAME)}"'


def _whose(data: Data) -> str:
    if data.get("user_id"):
        return f" for user {_quoted(data['user_id'])}"
    return f" for key {_quoted(data['key'])}" if isinstance(data.get("key"), str) else ""


def _paused(project: str, data: Data) -> str:
    budget = data["waiting"]["budget"]
    cause = "the wallet has too few credits" if budget == "wallet" else f"budget {_quoted(budget)} has no room"
    return f"A call{_whose(data)} is paused in project {_quoted(project)}: {cause}."


def _threshold(project: str, data: Data) -> str:
    return (
        f"Budget {_quoted(data['budget'])} of project {_quoted(project)} has reached {data['percent']}%{_whose(data)}: "
        f"${data['spent_usd']} spent and ${data['held_usd']} held, of ${data['cap_usd']}."
    )


def _wallet(project: str, data: Data) -> str:
    return f"User {_quoted(data['user_id'])} has {data['balance_credits']} credits left in project {_quoted(project)}."


def _model_down(project: str, data: Data) -> str:
    return f"Model {_quoted(data['item'])} is out of service and cooling down: {_clipped(data['reason'], _MAX_REASON)}"


def _draft(project: str, data: Data) -> str:
    return f"{_quoted(data['author'])} has changed the policy. The draft goes live once someone publishes it."


def _rollout(project: str, data: Data) -> str:
    return _clipped(data["text"], _MAX_SENTENCE)


EVENTS = {
    "model.down": Event(gettext_noop("Model down"), "health", _model_down),
    "decision.paused": Event(gettext_noop("Work paused"), "workbench:paused", _paused),
    "budget.threshold": Event(
        gettext_noop("Budget at 50, 80 or 100 percent"), "admin:billing_budget_changelist", _threshold
    ),
    "wallet.empty": Event(gettext_noop("Wallet empty"), "admin:billing_wallet_changelist", _wallet),
    "wallet.low": Event(gettext_noop("Wallet running low"), "admin:billing_wallet_changelist", _wallet),
    "draft.waiting": Event(gettext_noop("Draft awaiting review"), "workbench:draft", _draft),
    "rollout.rolled_back": Event(gettext_noop("Rollout rolled back"), "workbench:rollouts", _rollout),
    "rollout.stepped": Event(gettext_noop("Rollout started or widened"), "workbench:rollouts", _rollout),
    "rollout.ended": Event(gettext_noop("Rollout promoted or stopped"), "workbench:rollouts", _rollout),
}
