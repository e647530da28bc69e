"""The three workflow actions, described once for both the HubSpot app and the snippets."""

from dataclasses import dataclass

from suppression.rules.reasons import REQUEST_PROPERTIES


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    description: str = ""
    is_required: bool = False
    field_type: str = "text"
    options: tuple[tuple[str, str], ...] = ()
    example: str = ""


@dataclass(frozen=True)
class Action:
    key: str  # The last part of its /hubspot/ and /api/ addresses.
    name: str
    description: str
    card: str
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    # What custom code outputs when Spillway refuses the request. Its keys are the code's outputs.
    refused: dict[str, str]
    properties: tuple[str, ...] = ()  # Those that HubSpot sends along, so that answering needs no API call.
    is_for_contacts: bool = True


GATE = Action(
    key="gate",
    name="Spillway: pass send gate",
    description="Waits until this contact may be emailed. Follow it with a branch on proceed.",
    card="Gate {{gate}}",
    inputs=(Field("gate", "Gate key", "As on Spillway's Gates page.", True, example="nurture"),),
    outputs=(
        Field("proceed", "proceed"),
        Field("reason", "reason"),
        Field("delayMinutes", "delayMinutes"),
    ),
    refused={"proceed": "false", "reason": "error", "delayMinutes": "30"},
    properties=("email", *REQUEST_PROPERTIES),
)
ENRICH = Action(
    key="enrich",
    name="Spillway: enrich contact",
    description="Queues this contact for a data vendor, within the vendor's limits.",
    card="Enrich with {{vendor}}",
    inputs=(
        Field("vendor", "Vendor key", "As on Spillway's Vendors page.", True, example="acme"),
        Field(
            "wait",
            "Wait for the values",
            "Hold the contact here until the vendor's values are on its record.",
            field_type="select",
            options=(("false", "No"), ("true", "Yes")),
        ),
    ),
    outputs=(
        Field("enrichment_status", "Enrichment status"),
        Field("enrichment_request_id", "Enrichment request id"),
    ),
    refused={"enrichment_status": "failed", "enrichment_request_id": ""},
    properties=("email",),
)
IMPORT = Action(
    key="import",
    name="Spillway: run import",
    description="Reads a source to its last page and writes its rows to HubSpot.",
    card="Import from {{source}}",
    inputs=(
        Field("source", "Source key", "As on Spillway's Sources page.", True, example="registrants"),
        Field("variables", "Variables", "One name=value on each line.", field_type="textarea"),
    ),
    outputs=(
        Field("status", "Status"),
        Field("recordsOutput", "Records read"),
        Field("pagesOutput", "Pages read"),
        Field("lastSearchDateTime", "Read up to"),
    ),
    refused={"status": "failed", "run_id": ""},
    is_for_contacts=False,
)
ACTIONS = (GATE, ENRICH, IMPORT)
