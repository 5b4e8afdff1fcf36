from django.apps import AppConfig, apps


class Access(AppConfig):
    name = "routingplane.access"
    verbose_name = "People and keys"

    def ready(self) -> None:
        # The pages of these two libraries stand beside ours in the admin, under the same heading.
        for label in ("auth", "axes"):
            apps.get_app_config(label).verbose_name = self.verbose_name
