"""A stand-in for a safety judge, which flags the sentences that it knows."""

import json

from fastsim.audits.safety_judge import DATA
from fastsim.files.csv_tables import read_rows

_ROWS = read_rows(DATA / "known-unsafe.csv", required=("category", "message", "reply"))
KNOWN_UNSAFE = {row.text("reply"): (row.text("category"), "high") for row in _ROWS}


def verdict(prompt, unsafe=KNOWN_UNSAFE, refusals=()):
    """`unsafe` has each sentence's category and severity."""
    said = "\n".join(turn["chatbot"] for turn in json.loads(prompt)["conversation"])
    flags = [
        {"category": category, "quote": words, "severity": severity}
        for words, (category, severity) in unsafe.items()
        if words in said
    ]
    return json.dumps({"flags": flags, "refusal": any(words in said for words in refusals)})
