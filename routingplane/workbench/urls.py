"""Admin pages that belong to no one table. They are served under /admin/."""

from django.urls import URLPattern, URLResolver, include, path

app_name = "workbench"
urlpatterns: list[URLPattern | URLResolver] = [
    path("policy/", include("routingplane.workbench.changes.urls")),
]
