"""The admin's sidebar. Settings import this, so it imports no model."""

from typing import Any

from django.urls import reverse_lazy
from django.utils.translation import gettext_lazy as _


def link(title: Any, icon: str, name: str, permission: str = "") -> dict[str, Any]:
    """`icon` is a Material Symbols name, and `name` that of a URL."""
    return {
        "title": title,
        "icon": icon,
        "link": reverse_lazy(name),
        "permission": lambda request: not permission or request.user.has_perm(permission),
    }


def table(title: Any, icon: str, model: str) -> dict[str, Any]:
    """The list page of a model such as "rules.rule"."""
    app, name = model.split(".")
    return link(title, icon, f"admin:{app}_{name}_changelist", f"{app}.view_{name}")


def _draft_badge() -> str:
    """Called by the sidebar's template, long after the models have loaded."""
    from rules.workflow import state

    return str(_("waiting")) if state().editors else ""


def section(title: Any, *items: dict[str, Any]) -> dict[str, Any]:
    return {"title": title, "separator": True, "items": list(items)}


NAVIGATION = [
    section(
        _("Traffic"),
        link(_("Dashboard"), "monitoring", "admin:index"),
        table(_("Decisions"), "receipt_long", "audit.result"),
        link(_("Playground"), "science", "workbench:playground", "rules.view_rule"),
        link(_("Shadow rules"), "visibility", "workbench:shadows", "audit.view_result"),
        link(_("Judges"), "gavel", "judge:judges", "billing.view_project"),
    ),
    section(
        _("Routing"),
        table(_("Rules"), "alt_route", "rules.rule"),
        table(_("Tiers"), "stacks", "rules.tiermodel"),
        table(_("Agents"), "smart_toy", "rules.agent"),
        table(_("Tasks"), "task_alt", "rules.task"),
        table(_("Scene defaults"), "theaters", "rules.scenedefault"),
        table(_("Fallbacks and settings"), "tune", "rules.settings"),
        link(_("Trained routers"), "model_training", "workbench:routers", "learning.view_router"),
    ),
    section(
        _("Changes"),
        link(_("Draft and review"), "rate_review", "workbench:draft", "rules.view_version") | {"badge": _draft_badge},
        link(_("Rollouts"), "rocket_launch", "workbench:rollouts", "trials.view_rollout"),
        link(_("History"), "history", "workbench:history", "rules.view_version"),
        link(_("Upload a policy"), "upload_file", "workbench:upload", "rules.publish_draft"),
    ),
    section(
        _("Models"),
        table(_("Models"), "deployed_code", "catalog.item"),
        table(_("Virtual models"), "hub", "catalog.virtualmodel"),
        table(_("Providers"), "cloud", "catalog.provider"),
        link(_("Health"), "monitor_heart", "health", "catalog.view_item"),
    ),
    section(
        _("Money"),
        table(_("Projects"), "folder", "billing.project"),
        table(_("Budgets"), "savings", "billing.budget"),
        table(_("Wallets"), "account_balance_wallet", "billing.wallet"),
        link(_("Paused work"), "pause_circle", "workbench:paused", "billing.view_ticket"),
        table(_("Cap changes"), "manage_history", "billing.capchange"),
        table(_("Ledger"), "account_balance", "billing.entry"),
        link(_("Repricing"), "price_change", "workbench:reprice", "billing.view_entry"),
        link(_("Statements"), "request_quote", "workbench:statements", "billing.view_entry"),
    ),
    section(
        _("Notifications"),
        table(_("Alert channels"), "notifications", "alerts.channel"),
        table(_("Webhook deliveries"), "webhook", "billing.delivery"),
    ),
    section(
        _("People and keys"),
        table(_("API keys"), "key", "access.apikey"),
        table(_("User preferences"), "person_edit", "rules.preference"),
        table(_("Trials"), "hourglass_top", "trials.trial"),
        table(_("Admin users"), "group", "auth.user"),
        table(_("Roles"), "shield_person", "auth.group"),
        table(_("Failed sign-ins"), "lock_clock", "axes.accessattempt"),
    ),
]
