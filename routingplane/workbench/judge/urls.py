from django.urls import path

from routingplane.workbench.judge import offer_page, views

app_name = "judge"
urlpatterns = [
    path("", views.judges, name="judges"),
    path("projects/<str:id>/", views.judge, name="project"),
    path("projects/<str:id>/settings/", views.edit, name="settings"),
    path("projects/<str:id>/turn-off/", views.turn_off, name="turn_off"),
    path("projects/<str:id>/delete-examples/", views.delete_examples, name="delete_examples"),
    path("projects/<str:id>/train/", views.train, name="train"),
    path("trainings/<int:id>/", offer_page.offer, name="offer"),
]
