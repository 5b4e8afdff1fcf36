from typing import Any

from django.apps import AppConfig, apps
from django.core import checks
from django.db.models.signals import post_migrate

from routingplane.server.production import check_shared_secret


class Routingplane(AppConfig):
    name = "routingplane"

    def ready(self) -> None:
        from routingplane import celery  # noqa: F401 - makes the app that jobs are sent through

        checks.register(check_shared_secret, checks.Tags.security, deploy=True)
        # The last app with tables: by then, every other app's permissions exist.
        last = [each for each in apps.get_app_configs() if each.models_module][-1]
        post_migrate.connect(_furnish, sender=last)


def _furnish(app_config: AppConfig, **_: Any) -> None:
    from django.contrib.auth.management import create_permissions

    from routingplane.management.install import furnish

    # This receiver runs before the one that would give the last app its permissions.
    create_permissions(app_config, verbosity=0)
    furnish()
