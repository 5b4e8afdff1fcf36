from django.apps import AppConfig, apps
from django.utils.translation import gettext_lazy as _


class Access(AppConfig):
    name = "routingplane.access"
    verbose_name = _("People and keys")

    def ready(self) -> None:
        # The pages of these two libraries stand beside ours in the admin, under the same heading.
        for label in ("auth", "axes"):
            apps.get_app_config(label).verbose_name = self.verbose_name
