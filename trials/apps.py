from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class TrialsConfig(AppConfig):
    name = "trials"
    verbose_name = _("Trials")

    def ready(self) -> None:
        # Every process that can publish a version must tell the rollouts of it.
        import_module("trials.rollouts.lifecycle")
