from django.apps import AppConfig


class Rules(AppConfig):
    name = "rules"
    verbose_name = "Routing"
