from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView
from django.views.i18n import set_language

from routingplane.gateway.health_page import health_page
from routingplane.workbench.key_page import key_page

admin.autodiscover()

urlpatterns = [
    path("", include("routingplane.api.urls")),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/language/", set_language, name="set_language"),
    path("admin/health/", health_page, name="health"),
    path("admin/keys/<int:number>/", key_page, name="key"),
    path("admin/judge/", include("routingplane.workbench.judge.urls")),
    path("admin/", include("routingplane.workbench.urls")),
    path("admin/", admin.site.urls),
]
if settings.OIDC_ISSUER:
    urlpatterns.insert(0, path("admin/sign-on/", include("routingplane.access.sign_on.views")))

handler403 = "routingplane.access.forbidden.page"
