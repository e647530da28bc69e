from django.contrib import admin
from django_celery_beat import admin as beat

from console.admin import audit_log, incidents, users

__all__ = ["audit_log", "incidents", "users"]

# Schedules are edited on each source's page.
admin.site.unregister(
    [beat.PeriodicTask, beat.ClockedSchedule, beat.CrontabSchedule, beat.IntervalSchedule, beat.SolarSchedule]
)
admin.site.disable_action("delete_selected")  # It asks for no reason, and looks its rows up afresh.
