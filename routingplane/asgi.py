"""The ASGI entry point. `routingplane serve` runs it in Granian."""

import os

import django

from routingplane.core.memory import loading

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "routingplane.settings")
with loading():
    django.setup(set_prefix=False)

    from routingplane.server.mounts import application

__all__ = ["application"]
