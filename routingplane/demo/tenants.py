"""The demo's projects, with their budgets, keys and wallets."""

from datetime import datetime, timedelta

from billing import projects, wallets
from billing.projects import BudgetTerms, ProjectTerms
from billing.scopes import Only
from billing.wallets import GrantTerms
from routingplane.access import key_management, keys
from routingplane.access.caller import Caller
from routingplane.access.key_management import KeyTerms
from routingplane.core.threads import run_inline

AUTHOR = "demo"
Callers = dict[str, Caller]
_PROJECTS = {
    "support": ProjectTerms("Customer support"),
    "research": ProjectTerms("Research"),
    "engineering": ProjectTerms("Engineering"),
    "shop": ProjectTerms("Prepaid shop", prepaid=True),
}
_KEYS = (
    KeyTerms("search-service", project="default", metadata={"team": "search"}),
    KeyTerms("writing-app", project="default", metadata={"team": "writing"}),
    KeyTerms("help-desk", project="support", metadata={"team": "support"}, rpm=600),
    KeyTerms("notebooks", project="research", metadata={"team": "research"}),
    KeyTerms("laptop-301", project="engineering", user_id="user-301", models=["coder"], metadata={"team": "platform"}),
    KeyTerms("laptop-302", project="engineering", user_id="user-302", models=["coder"], metadata={"team": "search"}),
    KeyTerms("review-bot", project="engineering", models=["coder"], metadata={"team": "platform"}),
    KeyTerms("storefront", project="shop"),
)
SHOPPERS = ("user-201", "user-202", "user-203")


def add(first_day: datetime) -> Callers:
    """Returns the keys by name. Their secrets are not kept."""
    for project, terms in _PROJECTS.items():
        projects.save_project(project, terms)
    callers = {each.name: run_inline(keys.authenticate(key_management.create(each, AUTHOR)[1])) for each in _KEYS}
    for project, name, budget in (
        ("support", "monthly", BudgetTerms(10, "month")),
        ("support", "each-user", BudgetTerms(2, "day", "America/New_York", per_user=True)),
        ("research", "grant", BudgetTerms(100)),
        ("engineering", "platform-team", BudgetTerms(25, "month", only=Only(metadata={"team": ["platform"]}))),
        ("engineering", "each-key", BudgetTerms(5, "day", per_key=True, caps={callers["review-bot"].id: 10})),
    ):
        projects.save_budget(project, name, budget, AUTHOR)
    for number, user_id in enumerate(SHOPPERS, 1001):
        bought = GrantTerms(50, f"order-{number}", reason="Starter pack")
        gift = GrantTerms(10, "welcome", first_day + timedelta(30), "Welcome gift")
        for grant in (bought, gift):
            wallets.grant("shop", user_id, grant, AUTHOR, first_day)
    return callers
