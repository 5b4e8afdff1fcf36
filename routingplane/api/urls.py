from django.urls import path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView

from routingplane.api import (
    base,
    decisions,
    judge,
    keys,
    metrics,
    model_list,
    policy,
    probes,
    projects,
    rollouts,
    spend,
    users,
    wallets,
)

# A user's or a model's id comes from another system and may hold a slash, which arrives decoded: hence `path`.
urlpatterns = [
    path("v1/route", decisions.Route.as_view()),
    path("v1/ping", probes.Ping.as_view()),
    path("v1/decisions/<str:id>/usage", decisions.Usage.as_view()),
    path("v1/decisions/<str:id>/cancel", decisions.Cancel.as_view()),
    path("v1/decisions/<str:id>/feedback", decisions.Score.as_view()),
    path("v1/decisions/<str:id>/escalate", decisions.Escalate.as_view()),
    path("v1/decisions/<str:id>", decisions.OneDecision.as_view()),
    path("v1/decisions", decisions.Decisions.as_view()),
    path("v1/models", model_list.Models.as_view()),
    path("v1/models/<path:id>", model_list.OneModel.as_view()),
    path("v1/keys", keys.Keys.as_view()),
    path("v1/keys/<str:id>", keys.OneKey.as_view()),
    path("v1/keys/<str:id>/rotate", keys.Rotate.as_view()),
    path("v1/policy", policy.Policy.as_view()),
    path("v1/rollouts", rollouts.Rollouts.as_view()),
    path("v1/rollouts/<str:id>", rollouts.OneRollout.as_view()),
    path("v1/rollouts/<str:id>/stop", rollouts.Stop.as_view()),
    path("v1/rollouts/<str:id>/promote", rollouts.Promote.as_view()),
    path("v1/projects", projects.Projects.as_view()),
    path("v1/projects/<str:id>", projects.OneProject.as_view()),
    path("v1/projects/<str:id>/judge", judge.ProjectJudge.as_view()),
    path("v1/projects/<str:id>/judge/train", judge.Train.as_view()),
    path("v1/projects/<str:id>/judge/examples", judge.Examples.as_view()),
    path("v1/projects/<str:id>/budgets", projects.Budgets.as_view()),
    path("v1/projects/<str:id>/budgets/<str:name>", projects.OneBudget.as_view()),
    path("v1/projects/<str:id>/wallets/<path:user_id>/grants", wallets.Grants.as_view()),
    path("v1/projects/<str:id>/wallets/<path:user_id>", wallets.OneWallet.as_view()),
    path("v1/spend", spend.Spend.as_view()),
    path("v1/users/<path:id>/preferences", users.Preferences.as_view()),
    path("v1/users/<path:id>/models", users.UserModels.as_view()),
    path("v1/schema", SpectacularJSONAPIView.as_view(), name="schema"),
    path("v1/docs", SpectacularSwaggerView.as_view(url_name="schema"), name="docs"),
    path("healthz", probes.Health.as_view()),
    path("readyz", probes.Readiness.as_view()),
    path("metrics", metrics.Metrics.as_view()),
]

handler404 = base.not_found
handler500 = base.server_error
