from django.urls import path

from throttling import views

urlpatterns = [
    path("hubspot/gate", views.gate_action),
    path("api/gate", views.gate_api),
    path("api/drip", views.drip_api),
]
