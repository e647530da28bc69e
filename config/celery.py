import logging
import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

logging.captureWarnings(True)  # So that they are lines of JSON too.

app = Celery("spillway")
app.config_from_object("django.conf:settings", namespace="CELERY")
# Every thread, not only this one, must send its messages through this app.
app.set_default()
