from typing import Any

UNFOLD: dict[str, Any] = {"SITE_TITLE": "Spillway", "SITE_HEADER": "Spillway"}
