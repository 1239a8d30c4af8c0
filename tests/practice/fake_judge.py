"""What the fake model server answers the trainer: a judge that goes by key words, and a voice that echoes."""

import json
import re

SAYINGS = {
    "confront": "please stop, zqx that is unfair",
    "comfort": "i am on your side zqx",
    "distract": "what is the homework zqx",
    "get_adult": "i will ask a teacher zqx",
    "check_in": "talk to me later zqx",
    "attack": "you clown zqx",
}
MARK = "zqx"


def verdict(*moves, **fields):
    hostile = "attack" in moves
    plain = {"constructive": 0 if hostile else 4, "aggressive": 4 if hostile else 0, "real_harm": False}
    return {"moves": list(moves), **plain, "reason": "The judge's reason.", "better": "The judge's wording.", **fields}


def respond(system, prompt, schema):
    if "moves" not in schema["properties"]:
        return json.dumps({who: f"<b>voiced</b> {who}" for who in schema["properties"]})
    message = re.search(r"The message to judge: (.*)", prompt)[1]
    return json.dumps(verdict(*(move for move, saying in SAYINGS.items() if saying in message)))
