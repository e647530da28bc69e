from django.urls import path

from paging import views

urlpatterns = [
    path("hubspot/import", views.import_action),
    path("api/import", views.import_api),
]
