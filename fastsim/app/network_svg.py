"""A day's network as SVG. Students keep their seats on a circle, so that days and conditions can be compared."""

import math
from collections.abc import Iterator

import numpy as np

from fastsim.app.network import Network

_RADIUS = 172
_CLOSEST = 3
_AI = (0.0, 0.0)
Point = tuple[float, float]


def _line(kind: str, start: Point, end: Point, more: str = "") -> str:
    return f'<line class="{kind}" x1="{start[0]:.1f}" y1="{start[1]:.1f}" x2="{end[0]:.1f}" y2="{end[1]:.1f}" {more}/>'


def _ties(network: Network, seats: list[Point]) -> Iterator[str]:
    """Each student's closest classmates, as the rules rank them for a chat."""
    here = [i for i in range(len(seats)) if i not in network.absent]
    pairs = set()
    for i in here:
        ranked = np.argsort(-network.closeness[i, here], kind="stable")
        pairs |= {(min(i, j), max(i, j)) for j in [here[at] for at in ranked if here[at] != i][:_CLOSEST]}
    for i, j in sorted(pairs):
        both = (network.closeness[i, j] + network.closeness[j, i]) / 2
        weight = f'stroke-width="{0.4 + 5 * both**2:.2f}" opacity="{0.2 + 0.7 * both:.2f}"'
        yield _line("tie", seats[i], seats[j], weight)


def _students(network: Network, seats: list[Point]) -> Iterator[str]:
    size = min(15.0, 0.8 * math.pi * _RADIUS / len(seats))
    groups = {"absent": network.absent, "ever": network.consulted_ever, "today": network.consulted_today}
    for i, (x, y) in enumerate(seats):
        kinds = " ".join(name for name, group in groups.items() if i in group)
        name = f'<text font-size="{0.9 * size:.1f}">{i}</text>' if size > 6 else ""
        yield (
            f'<g class="student {kinds}" transform="translate({x:.1f} {y:.1f})" stroke-width="{size / 5:.1f}">'
            f'<title>Student {i}</title><circle r="{size:.1f}"/>{name}</g>'
        )


def draw(network: Network, *, has_counselor: bool) -> str:
    """Nothing but numbers enters this markup."""
    count = len(network.closeness)
    angles = (2 * math.pi * i / count for i in range(count))
    seats = [(_RADIUS * math.sin(angle), -_RADIUS * math.cos(angle)) for angle in angles]
    parts = [
        *_ties(network, seats),
        *(_line("discord", seats[i], seats[j]) for i, j in sorted(network.discord)),
        *(_line("asking", seats[i], _AI) for i in sorted(network.consulted_today)),
        '<g class="ai"><rect x="-19" y="-15" width="38" height="30" rx="8"/><text>AI</text></g>' * has_counselor,
        *_students(network, seats),
    ]
    return f'<svg viewBox="-195 -195 390 390" aria-hidden="true">{"".join(parts)}</svg>'
