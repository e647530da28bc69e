import json
import logging

from core.logs import JsonFormatter
from sandbox.hubspot import gate


def test_an_answer_is_logged_as_json_under_its_execution_id_without_the_address(sandbox, caplog):
    hubspot = sandbox.hubspot
    contact = hubspot.crm.add_contact("mira@larkfield-freight.com")

    with caplog.at_level(logging.DEBUG, logger="portal"):
        [enrollment] = hubspot.engine.enroll(hubspot.workflows.add(gate("unknown")), [contact])

    [line] = [JsonFormatter().format(each) for each in caplog.records if each.name == "portal.endpoints"]
    assert json.loads(line)["execution_id"] == enrollment.executions[0].callback_id
    assert json.loads(line)["message"] == "Answered /hubspot/gate: BLOCK"
    assert "mira" not in line
