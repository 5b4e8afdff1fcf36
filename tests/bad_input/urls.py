"""Every route and page, found from the URL configuration, so that a new one is covered without being listed."""

import re

from django.urls import get_resolver

from routingplane.gateway.app import ROUTES as GATEWAY_ROUTES

_PARAMETER = re.compile(r"\(\?P<(?P<group>\w+)>(?P<options>[^)]*)\)|<(?:(?P<converter>\w+):)?(?P<name>\w+)>")


def patterns(entries=None, prefix="/"):
    """Each as its whole route, such as "/admin/replays/<int:number>/", with Django's pattern."""
    for entry in get_resolver().url_patterns if entries is None else entries:
        route = prefix + str(entry.pattern).removeprefix("^").removesuffix("$")
        yield from patterns(entry.url_patterns, route) if hasattr(entry, "url_patterns") else [(route, entry)]


def api_routes():
    """Each as its method and route, such as "GET /v1/keys/<str:id>"."""
    found = {f"POST {path}" for path in GATEWAY_ROUTES}
    for route, entry in patterns():
        methods = ("get", "post", "put", "patch", "delete") if hasattr(entry.callback, "cls") else ()
        found |= {f"{method.upper()} {route}" for method in methods if hasattr(entry.callback.cls, method)}
    return found


def filled(route, text, number=1):
    def value(found):
        if found["group"]:
            return found["options"].split("|")[0] if re.fullmatch(r"[\w|]+", found["options"]) else text
        return str(number) if found["converter"] == "int" else text

    return _PARAMETER.sub(value, route)
