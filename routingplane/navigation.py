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
    from rules.review import state

    return "waiting" if state().editors else ""


_SECTIONS: dict[str, list[dict[str, Any]]] = {
    "Traffic": [
        link("Dashboard", "monitoring", "admin:index"),
        link("Playground", "science", "workbench:playground", "rules.view_rule"),
        link("Shadow rules", "visibility", "workbench:shadows", "audit.view_result"),
    ],
    "Routing": [
        link("Trained routers", "model_training", "workbench:routers", "learning.view_router"),
    ],
    "Changes": [
        link("Draft and review", "rate_review", "workbench:draft", "rules.view_version") | {"badge": _draft_badge},
        link("History", "history", "workbench:history", "rules.view_version"),
        link("Upload a policy", "upload_file", "workbench:upload", "rules.publish_draft"),
    ],
    "Models": [
        link("Health", "monitor_heart", "health", "catalog.view_item"),
    ],
    "Money": [],
    "People and keys": [],
}
NAVIGATION = [{"title": title, "separator": True, "items": items} for title, items in _SECTIONS.items() if items]
