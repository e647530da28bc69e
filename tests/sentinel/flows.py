"""Builders for flows as HubSpot describes them."""


def edge(to):
    return {"edgeType": "STANDARD", "nextActionId": str(to)}


def step(id, to=None, **fields):
    action = {"actionId": str(id), "type": "SINGLE_CONNECTION", **fields}
    return action | {"connection": edge(to)} if to else action


def gate(id, to):
    return step(id, to, actionTypeId="1-900111", fields={"gate": "nurture"})


def email(id, to=None):
    return step(id, to, actionTypeId="0-4", fields={"content_id": "200000000001"})


def delay(id, to, minutes):
    return step(id, to, actionTypeId="0-1", fields={"delta": str(minutes), "time_unit": "MINUTES"})


def code(id, to, source):
    return step(id, to, type="CUSTOM_CODE", sourceCode=source)


def branch(id, *, on, true=None, false=None, otherwise=None, key="proceed"):
    taken = {"true": true, "false": false}
    return step(
        id,
        type="STATIC_BRANCH",
        inputValue={"type": "FIELD_DATA", "actionId": str(on), "dataKey": key},
        staticBranches=[{"branchValue": value, "connection": edge(to)} for value, to in taken.items() if to],
        **({"defaultBranch": edge(otherwise)} if otherwise else {}),
    )


def trigger(property="lifecyclestage", *, re_enroll=False):
    filters = [{"filterType": "PROPERTY", "property": property, "operation": {"values": ["lead"]}}]
    return {
        "type": "LIST_BASED",
        "shouldReEnroll": re_enroll,
        "listFilterBranch": {"filters": [], "filterBranches": [{"filters": filters}]},
    }


def flow(*actions, re_enroll=False):
    return {
        "id": "1",
        "startActionId": "1",
        "actions": list(actions),
        "enrollmentCriteria": trigger(re_enroll=re_enroll),
    }


PROTECTED = (gate(1, 2), branch(2, on=1, true=3), email(3))
