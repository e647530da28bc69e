from django.urls import path

from console.views.events import receive_events

urlpatterns = [path("hubspot/events", receive_events, name="hubspot_events")]
