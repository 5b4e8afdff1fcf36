from django.apps import AppConfig


class Core(AppConfig):
    name = "routingplane.core"
    # Released tables and migrations carry this label.
    label = "runtime"
