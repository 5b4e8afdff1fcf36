"""The ASGI entry point. `routingplane serve` runs it in Granian."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "routingplane.settings")
django.setup(set_prefix=False)

from routingplane.server.mounts import application  # noqa: E402 - it needs Django set up

__all__ = ["application"]
