"""A script that prints, as JSON, what a release offers to programs and to the shell. It runs under both releases."""

import argparse
import inspect
import json
import os

import django
from django.conf import settings
from django.core.management import get_commands, load_command_class

SETTINGS = (
    *("ALLOWED_HOSTS", "CSRF_TRUSTED_ORIGINS", "DATABASE_URL", "DEBUG", "DRAIN_SECONDS", "GATEWAY_ANSWER_SECONDS"),
    *("GATEWAY_HOLD_TOKENS", "GATEWAY_SILENCE_SECONDS", "HOME", "REDIS_URL", "RETENTION_DAYS", "SECRET_KEY"),
    *("SECRET_KEY_FALLBACKS", "SECURE_PROXY_SSL_HEADER", "SECURE_SSL_REDIRECT", "SESSION_COOKIE_SECURE"),
)


def arguments(parser):
    """argparse has no public way to list them."""
    found, position = {"required options": []}, 0
    for action in parser._actions:
        if isinstance(action.choices, dict):
            found |= {name: arguments(each) for name, each in action.choices.items()}
            continue
        position += not action.option_strings
        default = None if action.default == argparse.SUPPRESS else action.default
        for name in action.option_strings or [f"argument {position}"]:
            found[name] = {"default": default, "choices": dict.fromkeys(map(str, action.choices or ()))}
        if action.required and action.option_strings:
            found["required options"].append(action.option_strings[-1])
    return found


def parameters(function):
    return {
        name: {"position": None if each.kind >= each.KEYWORD_ONLY else position, "default": repr(each.default)}
        for position, (name, each) in enumerate(inspect.signature(function).parameters.items())
    }


def members(kind):
    methods = inspect.getmembers(kind, inspect.isfunction)
    found = {name: parameters(each) for name, each in methods if name == "__init__" or not name.startswith("_")}
    return found | dict.fromkeys(name for each in kind.__mro__ for name in inspect.get_annotations(each))


def describe():
    from django.apps import apps

    from routingplane import client
    from routingplane.celery import app
    from rules import publish

    commands = [name for name, package in get_commands().items() if package == "routingplane"]
    return {
        "source": client.__file__,
        "commands": {
            name: arguments(load_command_class("routingplane", name).create_parser("", name)) for name in commands
        },
        "settings": {name: getattr(settings, name) for name in SETTINGS},
        "logging": [settings.LOGGING["handlers"]["stderr"]["formatter"], settings.LOGGING["loggers"]["rules"]["level"]],
        "tasks": dict.fromkeys(name for name in app.tasks if not name.startswith("celery.")),
        "queue": app.conf.task_default_queue,
        "tables": {model._meta.label: model._meta.db_table for model in apps.get_models()},
        "client": {name: members(getattr(client, name)) for name in client.__all__},
        "editing": parameters(publish.editing),
    }


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "routingplane.settings"
    django.setup()
    print(json.dumps(describe(), default=str))
