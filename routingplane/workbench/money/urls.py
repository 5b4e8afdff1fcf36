from django.urls import path

from routingplane.workbench.money.paused import paused
from routingplane.workbench.money.reprice import reprice
from routingplane.workbench.money.statements import statements

urlpatterns = [
    path("paused/", paused, name="paused"),
    path("reprice/", reprice, name="reprice"),
    path("statements/", statements, name="statements"),
]
