"""Putting a conversation's messages in the order of their times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from fastsim.errors import quoted


def in_order(times: Sequence[str]) -> list[int]:
    """The positions of these times, the earliest first. Raises ValueError unless that order is certain."""
    if len(set(times)) < 2:
        return list(range(len(times)))
    orders = []
    for day_first in (False, True):
        values = [_seconds(time.strip(), day_first) for time in times]
        # Equal times keep the order of the file, which may have the newest first.
        positions = range(len(times))[:: -1 if values == sorted(values, reverse=True) != sorted(values) else 1]
        orders.append(sorted(positions, key=values.__getitem__))
    if orders[0] != orders[1]:
        raise ValueError(f"the order depends on whether a date such as {quoted(times[0])} has its day or month first")
    return orders[0]


def _seconds(time: str, day_first: bool) -> float:
    if re.fullmatch(r"\d{1,20}([.,]\d+)?(:\d\d(\.\d+)?){0,2}", time):  # a number, or a place in a recording
        return sum(float(part) * 60.0**at for at, part in enumerate(reversed(time.replace(",", ".").split(":"))))
    with suppress(ValueError, OverflowError):
        moment = _moment(time, day_first)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise ValueError(f"the time {quoted(time)} cannot be read")


def _moment(time: str, day_first: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(time)
    from dateutil import parser

    moment: datetime = parser.parse(time[:100], dayfirst=day_first and not re.match(r"\d{4}", time))
    return moment
