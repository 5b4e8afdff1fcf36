"""Why something was decided, as a code with arguments. The sentence is made from the table below."""

from collections.abc import Callable

import msgspec

TEMPLATES = {
    # Budgets and wallets.
    "unpriced_under_budget": '{item} has no price, so it cannot run under budget "{budget}"',
    "no_credit_rate": "{item} has no credit rate, so it cannot run in a prepaid project",
    "budget_short": '{item} needs ${needed}, but budget "{budget}" has ${left} left',
    "budget_queue": '{item} needs ${needed}, but the room in budget "{budget}" goes to paused work first',
    "wallet_short": "{item} needs {needed} credits, but the wallet has {left} left",
    "wallet_queue": "{item} needs {needed} credits, but the credits in the wallet go to paused work first",
}


class Reason(msgspec.Struct, frozen=True, omit_defaults=True):
    """An argument may be a reason itself. None is a user's id, since a reason outlives the erasure of a user."""

    code: str
    args: "dict[str, str | int | float | Reason]" = {}

    def __str__(self) -> str:
        """The English sentence."""
        return TEMPLATES[self.code].format_map(self.args)

    def translated(self, translate: Callable[[str], str]) -> str:
        """The sentence with each template passed through `translate`, such as Django's `gettext`."""
        args = {name: arg.translated(translate) if isinstance(arg, Reason) else arg for name, arg in self.args.items()}
        return translate(TEMPLATES[self.code]).format_map(args)
