"""The console, as someone who is logged in."""

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

from console.accounts import assign_role
from console.roles import Role


@pytest.fixture
def client_as(db):
    """`client_as("Viewer")` is a test client for a user of that role, named "viewer"."""

    def log_in(role):
        user, _ = User.objects.get_or_create(username=role.lower())
        assign_role(user=user, role=Role(role))
        client = Client()
        client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        return client

    return log_in


@pytest.fixture
def visit(page, live_server, client_as):
    """`visit("/admin/", role="Viewer")` opens that page in Chromium and returns Playwright's page."""

    def open_page(path, role="Administrator"):
        name = settings.SESSION_COOKIE_NAME
        session = client_as(role).cookies[name].value
        page.context.add_cookies([{"name": name, "value": session, "url": live_server.url}])
        page.set_default_timeout(15_000)
        page.goto(live_server.url + path)
        return page

    return open_page
