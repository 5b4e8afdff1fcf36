from importlib import import_module

from django.apps import AppConfig


class AlertsConfig(AppConfig):
    name = "billing.alerts"

    def ready(self) -> None:
        import_module("billing.alerts.receivers")
