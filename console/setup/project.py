"""The HubSpot project for this installation: the app, its three workflow actions and its webhooks."""

import io
import json
import zipfile
from typing import Any

from django.conf import settings
from django.urls import reverse

from console.setup.actions import ACTIONS, Action, Field
from console.setup.scopes import SCOPES
from sentinel.models import WatchedWorkflow

NAME = "spillway-hubspot"
PLATFORM_VERSION = "2026.09"
MOST_SUBSCRIPTIONS = 900  # HubSpot allows an app 1,000.
# Before the first upload there is no token, so no workflow is known. These are the usual triggers.
COMMON_TRIGGERS = {"lifecyclestage", "hs_lead_status"}
UNWATCHABLE = {"hs_lastmodifieddate", "lastmodifieddate", "num_unique_conversion_events"}


def archive() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        for path, content in files().items():
            zipped.writestr(f"{NAME}/{path}", json.dumps(content, indent=2) + "\n")
    return buffer.getvalue()


def files() -> dict[str, Any]:
    """They hold addresses and no secret."""
    return {
        "hsproject.json": {"name": "spillway", "srcDir": "src", "platformVersion": PLATFORM_VERSION},
        "src/app/app-hsmeta.json": _component("app", "app", _app()),
        "src/app/webhooks/webhooks-hsmeta.json": _component("webhooks", "webhooks", _webhooks()),
        **{
            f"src/app/workflow-actions/{action.key}-hsmeta.json": _component(
                action.key, "workflow-action", _action(action)
            )
            for action in ACTIONS
        },
    }


def _component(name: str, kind: str, config: dict[str, Any]) -> dict[str, Any]:
    return {"uid": f"spillway_{name}", "type": kind, "config": config}


def _app() -> dict[str, Any]:
    return {
        "name": "Spillway",
        "description": "Paces workflow email, enriches contacts and runs imports.",
        "distribution": "private",
        "auth": {
            "type": "static",
            "requiredScopes": [scope.name for scope in SCOPES if scope.is_required],
            "optionalScopes": [scope.name for scope in SCOPES if not scope.is_required],
            "conditionallyRequiredScopes": [],
        },
        "permittedUrls": {"fetch": [], "iframe": [], "img": []},
    }


def _action(action: Action) -> dict[str, Any]:
    config = {
        "actionUrl": f"{settings.PUBLIC_URL}/hubspot/{action.key}",
        "isPublished": True,
        "supportedClients": [{"client": "WORKFLOWS"}],
        "objectTypes": ["CONTACT"] if action.is_for_contacts else [],
        "inputFields": [
            {**_typed(field), "supportedValueTypes": ["STATIC_VALUE"], "isRequired": field.is_required}
            for field in action.inputs
        ],
        "outputFields": [_typed(field) for field in action.outputs],
        "labels": {
            "en": {
                "actionName": action.name,
                "actionDescription": action.description,
                "actionCardContent": action.card,
                "inputFieldLabels": {field.name: field.label for field in action.inputs},
                "inputFieldDescriptions": {field.name: field.description for field in action.inputs},
                "outputFieldLabels": {field.name: field.label for field in action.outputs},
            }
        },
    }
    if action.properties:
        config["objectRequestOptions"] = {"properties": action.properties}
    return config


def _typed(field: Field) -> dict[str, Any]:
    definition: dict[str, Any] = {"name": field.name, "type": "string", "fieldType": field.field_type}
    if field.options:
        options = [{"value": value, "label": label} for value, label in field.options]
        definition |= {"type": "enumeration", "options": options}
    return {"typeDefinition": definition}


def _webhooks() -> dict[str, Any]:
    emailing = WatchedWorkflow.objects.filter(sends_email=True, enrolls_contacts=True)
    triggers = COMMON_TRIGGERS.union(*emailing.values_list("trigger_properties", flat=True)) - UNWATCHABLE
    contact = {"objectType": "contact", "active": True}
    return {
        "settings": {
            "targetUrl": settings.PUBLIC_URL + reverse("hubspot_events"),
            "maxConcurrentRequests": 10,
        },
        "subscriptions": {
            "crmObjects": [
                {"subscriptionType": "object.creation", **contact},
                {"subscriptionType": "object.merge", **contact},
                *(
                    {"subscriptionType": "object.propertyChange", "propertyName": name, **contact}
                    for name in sorted(triggers)[:MOST_SUBSCRIPTIONS]
                ),
            ],
            "hubEvents": [{"subscriptionType": "contact.privacyDeletion", "active": True}],
        },
    }
