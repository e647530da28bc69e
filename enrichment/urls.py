from django.urls import path

from enrichment import views
from enrichment.links import CALLBACK_PATH

app_name = "enrichment"
urlpatterns = [
    path("hubspot/enrich", views.enrich_action, name="action"),
    path("api/enrich", views.enrich_api, name="api"),
    path(f"{CALLBACK_PATH}<str:token>", views.vendor_callback, name="callback"),
]
