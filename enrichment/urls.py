from django.urls import path

from enrichment import views

app_name = "enrichment"
urlpatterns = [
    path("hubspot/enrich", views.enrich_action, name="action"),
    path("api/enrich", views.enrich_api, name="api"),
    path("vendors/callback/<str:token>", views.vendor_callback, name="callback"),
]
