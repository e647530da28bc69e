import io

import pytest
from django.test import RequestFactory

from config.wsgi import application


@pytest.mark.django_db(transaction=True)  # The handler closes connections, as in production.
@pytest.mark.parametrize(("padding", "status"), [(0, "200"), (3_000_000, "413")])
def test_a_body_without_a_length_is_read_up_to_the_limit(settings, padding, status):
    settings.SPILLWAY_API_KEYS = ["key"]
    body = b'{"contact_id": 101}' + b" " * padding
    request = RequestFactory().post(
        "/api/drip", body, "application/json", headers={"Authorization": "Bearer key"}
    )
    environ = request.environ | {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": ""}
    statuses = []

    application(environ, lambda line, headers: statuses.append(line[:3]))

    assert statuses == [status]
