"""Asks through a Caller from ordinary test code."""

import asyncio

from fastsim_backends import BackendSettings, Caller, Request, parse_json_object, run_blocking

SCHEMA = {
    "type": "object",
    "properties": {"stress": {"type": "number", "description": "the change in stress"}, "reason": {"type": "string"}},
    "required": ["stress", "reason"],
    "additionalProperties": False,
}
QUESTION = Request("You rate replies.", "How was this one? 元気", SCHEMA)


def numeric_stress(text):
    if not isinstance(parse_json_object(text).get("stress"), float):
        raise ValueError("stress is not a number")


def questions(count):
    return [Request("Be kind.", f"Message {number}") for number in range(count)]


def ask_all(settings, requests, *, check=None, **options):
    """The records and the usage."""

    async def main():
        async with Caller(BackendSettings.model_validate(settings), **options) as caller:
            return await asyncio.gather(*(caller.ask(request, check=check) for request in requests)), caller.usage

    return run_blocking(main())


def ask(settings, request=QUESTION, **options):
    return ask_all(settings, [request], **options)[0][0]
