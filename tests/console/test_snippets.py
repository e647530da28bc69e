"""Runs the snippets as HubSpot would: in Node and Python processes of their own, over HTTP."""

import json
import os
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

from console.setup.actions import ENRICH, GATE, IMPORT
from console.setup.snippets import LANGUAGES, snippets_for
from enrichment.models import Job
from paging.models import Run
from runtime.ports import free_port
from sandbox import faults
from tests.console.data import configure_everything

RUNNERS = {
    "Node.js": (
        ["node", "-e"],
        "exports.main(JSON.parse(process.argv[1])).then(o => console.log(JSON.stringify(o)))",
    ),
    "Python": ([sys.executable, "-Sc"], "import sys; print(json.dumps(main(json.loads(sys.argv[1]))))"),
}
RAISED = "raised"

pytestmark = pytest.mark.parametrize("language", LANGUAGES)


def run(action, language, *, url, key, contact_id=1, **inputs):
    """The action's outputs, or RAISED, after which HubSpot tries again."""
    [code] = [each.code for each in snippets_for(action=action, public_url=url) if each.language == language]
    event = {
        "callbackId": str(uuid4()),
        "object": {"objectId": contact_id, "objectType": "CONTACT"},
        "inputFields": inputs,
    }
    command, call = RUNNERS[language]
    env = {
        "PATH": os.environ["PATH"],
        "NODE_PATH": Path(__file__).parent / "runtime",
        "SPILLWAY_API_KEY": key,
    }
    done = subprocess.run([*command, code + call, json.dumps(event)], env=env, capture_output=True, text=True)
    assert "SyntaxError" not in done.stderr
    assert f"Bearer {key}" not in done.stdout + done.stderr
    return RAISED if done.returncode else json.loads(done.stdout.splitlines()[-1])["outputFields"]


def test_the_snippets_drive_all_three_features(language, live_server, sandbox, configure, settings):
    configure_everything(configure, sandbox, caps="1/1h")
    product = {"url": live_server.url, "key": settings.SPILLWAY_API_KEYS[0]}

    first = run(GATE, language, **product, email="one@larkfield-freight.com")
    second = run(GATE, language, **product, contact_id=2, email="two@larkfield-freight.com")
    opted_out = run(GATE, language, **product, contact_id=3, email="x@example.com", hs_email_optout="true")
    wrong_key = run(GATE, language, url=live_server.url, key="wrong", email="one@larkfield-freight.com")
    enriched = run(ENRICH, language, **product, email="one@larkfield-freight.com")
    imported = run(IMPORT, language, **product, event_id=7)

    assert [(each["proceed"], each["reason"]) for each in (first, second, opted_out, wrong_key)] == [
        ("true", "ok"),
        ("false", "rate_limited"),
        ("false", "suppressed"),
        ("false", "error"),
    ]
    assert (enriched["enrichment_status"], Job.objects.get().contact_id) == ("queued", "1")
    assert (imported["run_id"], Run.objects.get().feed.variables) == (
        str(Run.objects.get().pk),
        {"event_id": "7"},
    )


@pytest.mark.parametrize(
    ("fault", "outputs"),
    [
        (faults.answer(503, {"proceed": "true"}), RAISED),
        (faults.answer(400, {"proceed": "true", "reason": "ok", "delayMinutes": "0"}), GATE.refused),
        (faults.answer(200, {"proceed": "true"}), GATE.refused),
        (faults.html(200), GATE.refused),
    ],
)
def test_no_broken_answer_lets_a_contact_through(language, sandbox, fault, outputs):
    sandbox.vendor.fail(fault)

    assert run(GATE, language, url=sandbox.vendor.url, key="key") == outputs


def test_an_unreachable_spillway_lets_nobody_through(language):
    assert run(GATE, language, url=f"http://127.0.0.1:{free_port()}", key="key") == GATE.refused
