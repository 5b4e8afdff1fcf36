"""Our own app, and the two libraries whose pages stand beside its own under one heading."""

from axes.apps import AppConfig as AxesConfig
from django.apps import AppConfig
from django.contrib.auth.apps import AuthConfig

_HEADING = "People and keys"


class Access(AppConfig):
    default = True
    name = "routingplane.access"
    verbose_name = _HEADING


class People(AuthConfig):
    verbose_name = _HEADING


class FailedSignIns(AxesConfig):
    verbose_name = _HEADING
