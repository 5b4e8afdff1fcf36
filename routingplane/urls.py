from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

admin.autodiscover()

urlpatterns = [
    path("", include("routingplane.api.urls")),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", include("routingplane.workbench.urls")),
    path("admin/", admin.site.urls),
]
