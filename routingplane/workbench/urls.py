"""Admin pages that belong to no one table. They are served under /admin/."""

from django.urls import URLPattern, URLResolver, include, path

from routingplane.workbench.playground.views import playground
from routingplane.workbench.replay.views import preview_rule, replay
from routingplane.workbench.shadows.views import shadows

app_name = "workbench"
urlpatterns: list[URLPattern | URLResolver] = [
    path("playground/", playground, name="playground"),
    path("preview-rule/", preview_rule, name="preview_rule"),
    path("replays/<int:number>/", replay, name="replay"),
    path("shadow-rules/", shadows, name="shadows"),
    path("policy/", include("routingplane.workbench.changes.urls")),
    path("money/", include("routingplane.workbench.money.urls")),
    path("routers/", include("routingplane.workbench.routers.urls")),
]
