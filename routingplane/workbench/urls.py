"""Admin pages that belong to no one table. They are served under /admin/."""

from django.urls import URLPattern, URLResolver, include, path

from routingplane.workbench.playground.views import playground
from routingplane.workbench.replay.views import preview_rule, replay
from routingplane.workbench.rollouts import starting
from routingplane.workbench.rollouts.views import rollout, rollouts
from routingplane.workbench.shadows.views import shadows

app_name = "workbench"
urlpatterns: list[URLPattern | URLResolver] = [
    path("playground/", playground, name="playground"),
    path("preview-rule/", preview_rule, name="preview_rule"),
    path("replays/<int:number>/", replay, name="replay"),
    path("shadow-rules/", shadows, name="shadows"),
    path("rollouts/", rollouts, name="rollouts"),
    path("rollouts/start/", starting.start, name="start_rollout"),
    path("rollouts/from-form/", starting.from_form, name="rollout_from_form"),
    path("rollouts/<slug:id>/", rollout, name="rollout"),
    path("policy/", include("routingplane.workbench.changes.urls")),
    path("money/", include("routingplane.workbench.money.urls")),
    path("routers/", include("routingplane.workbench.routers.urls")),
]
