from auditlog.registry import auditlog
from django.apps import apps
from django.contrib.auth.models import User
from django.db.models.signals import post_migrate

from console.roles import sync_groups

# Django sends post_migrate only for apps that have models, and auth always does.
post_migrate.connect(sync_groups, sender=apps.get_app_config("auth"))

auditlog.register(
    User,
    include_fields=["username", "first_name", "last_name", "email", "is_active", "is_superuser"],
    m2m_fields={"groups"},
)
