"""The admin's sidebar. Settings import this, so it imports no model."""

from typing import Any

from django.urls import reverse_lazy


def link(title: str, icon: str, name: str, permission: str = "") -> dict[str, Any]:
    """`icon` is a Material Symbols name, and `name` that of a URL."""
    return {
        "title": title,
        "icon": icon,
        "link": reverse_lazy(name),
        "permission": lambda request: not permission or request.user.has_perm(permission),
    }


def table(title: str, icon: str, model: str) -> dict[str, Any]:
    """The list page of a model such as "rules.rule"."""
    app, name = model.split(".")
    return link(title, icon, f"admin:{app}_{name}_changelist", f"{app}.view_{name}")


def _draft_badge() -> str:
    """Called by the sidebar's template, long after the models have loaded."""
    from rules.workflow import state

    return "waiting" if state().editors else ""


_SECTIONS: dict[str, list[dict[str, Any]]] = {
    "Traffic": [
        link("Dashboard", "monitoring", "admin:index"),
        table("Decisions", "receipt_long", "audit.result"),
        link("Playground", "science", "workbench:playground", "rules.view_rule"),
        link("Shadow rules", "visibility", "workbench:shadows", "audit.view_result"),
    ],
    "Routing": [
        table("Rules", "alt_route", "rules.rule"),
        table("Tiers", "stacks", "rules.tiermodel"),
        table("Agents", "smart_toy", "rules.agent"),
        table("Tasks", "task_alt", "rules.task"),
        table("Scene defaults", "theaters", "rules.scenedefault"),
        table("Fallbacks and settings", "tune", "rules.settings"),
        link("Trained routers", "model_training", "workbench:routers", "learning.view_router"),
    ],
    "Changes": [
        link("Draft and review", "rate_review", "workbench:draft", "rules.view_version") | {"badge": _draft_badge},
        link("History", "history", "workbench:history", "rules.view_version"),
        link("Upload a policy", "upload_file", "workbench:upload", "rules.publish_draft"),
    ],
    "Models": [
        table("Models", "deployed_code", "catalog.item"),
        table("Virtual models", "hub", "catalog.virtualmodel"),
        table("Providers", "cloud", "catalog.provider"),
        link("Health", "monitor_heart", "health", "catalog.view_item"),
    ],
    "Money": [
        table("Projects", "folder", "billing.project"),
        table("Budgets", "savings", "billing.budget"),
        link("Paused work", "pause_circle", "workbench:paused", "billing.view_ticket"),
        table("Cap changes", "manage_history", "billing.capchange"),
        table("Ledger", "account_balance", "billing.entry"),
        link("Repricing", "price_change", "workbench:reprice", "billing.view_entry"),
        link("Statements", "request_quote", "workbench:statements", "billing.view_entry"),
    ],
    "Notifications": [
        table("Alert channels", "notifications", "alerts.channel"),
        table("Webhook deliveries", "webhook", "billing.delivery"),
    ],
    "People and keys": [
        table("API keys", "key", "access.apikey"),
        table("User preferences", "person_edit", "rules.preference"),
        table("Trials", "hourglass_top", "trials.trial"),
        table("Admin users", "group", "auth.user"),
        table("Roles", "shield_person", "auth.group"),
        table("Failed sign-ins", "lock_clock", "axes.accessattempt"),
    ],
}
NAVIGATION = [{"title": title, "separator": True, "items": items} for title, items in _SECTIONS.items() if items]
