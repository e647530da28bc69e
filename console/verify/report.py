"""A test's result as a file to pass on. It names no account, address or person."""

import json
from importlib.metadata import version

from console.verify.models import SelfTest


def as_json(test: SelfTest) -> str:
    lines = [
        {
            "check": line.key,
            "claim": line.claim,
            "verdict": line.verdict,
            "seen": line.detail,
            "advice": line.advice,
        }
        for line in test.lines.all()
    ]
    result = {"spillway": version("spillway"), "tested_at": test.started_at.isoformat(), "lines": lines}
    return json.dumps(result, indent=2, ensure_ascii=False) + "\n"
