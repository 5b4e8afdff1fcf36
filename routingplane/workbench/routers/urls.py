from django.urls import path

from routingplane.workbench.routers import views

urlpatterns = [
    path("", views.routers, name="routers"),
    path("train/", views.upload, name="train_router"),
    path("train/<int:id>/", views.training, name="training"),
    path("<str:name>@<int:version>/", views.router, name="router"),
]
