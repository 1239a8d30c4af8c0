"""Drawn faces. The SVG is built from the constants here alone, so it is safe to put in a page as markup."""

from typing import NamedTuple

INK = "#2b2140"


class _Look(NamedTuple):
    skin: str
    hair: str
    shirt: str
    behind: str
    front: str
    extra: str = ""


def _curls(*centres: tuple[int, int]) -> str:
    return "".join(f'<circle cx="{x}" cy="{y}" r="10"/>' for x, y in centres)


_LOOKS = {
    "spiky": _Look(
        "#f6c9a4", "#b5542a", "#ef5d60", "",
        '<path d="M22 48 18 27l10 2 1-14 10 7 8-14 7 12 11-10 2 13 13-2-2 10 5 2-5 15-6-14Q50 27 28 35z"/>',
    ),
    "cap": _Look(
        "#d9a06f", "#2f2626", "#f5a623", '<path d="M21 36h58v17H21z"/>', "",
        '<path d="M22 35C22 6 78 6 78 35z" fill="#1f9e89"/>'
        '<rect x="20" y="29" width="70" height="7" rx="3.5" fill="#147565"/>',
    ),
    "glasses": _Look(
        "#b9794e", "#241c22", "#4d8df0", "", '<path d="M22 50C12 8 86 4 78 50q-2-12-8-18-20 6-40 1-6 6-8 17z"/>',
        f'<g fill="none" stroke="{INK}" stroke-width="1.6"><circle cx="38.5" cy="52" r="8.5"/>'
        '<circle cx="61.5" cy="52" r="8.5"/><path d="M47 51h6M30 51l-7-2M70 51l7-2"/></g>',
    ),
    "long": _Look(
        "#fbd7bd", "#d9a035", "#c257c9", '<path d="M15 88C8 20 30 13 50 13s42 7 35 75z"/>',
        '<path d="M21 54C16 8 84 8 79 54Q74 34 55 27 30 34 21 54z"/>',
    ),
    "curly": _Look(
        "#a06842", "#1f1718", "#35ad6b", _curls((21, 42), (79, 42), (23, 29), (77, 29)),
        _curls((32, 25), (43, 20), (57, 20), (68, 25), (50, 24)),
    ),
    "scarf": _Look(
        "#dba678", "#2a8fa8", "#23798f", '<path d="M50 12C10 12 10 70 26 88h48C90 70 90 12 50 12z"/>',
        '<path d="M20 56C14 8 86 8 80 56Q76 31 50 29 24 31 20 56z"/>',
    ),
    "bun": _Look(
        "#efc39a", "#3b2a3d", "#7a5cf0", '<circle cx="50" cy="14" r="11"/>',
        '<path d="M22 52C14 8 86 8 78 52Q72 34 50 28 28 34 22 52z"/>',
    ),
}  # fmt: skip

_OPEN = f'<g fill="{INK}" stroke="none"><circle cx="39" cy="52" r="3.3"/><circle cx="61" cy="52" r="3.3"/></g>'
_ASIDE = (
    '<g stroke="none"><circle cx="39" cy="52" r="5" fill="#fff"/><circle cx="61" cy="52" r="5" fill="#fff"/>'
    f'<circle cx="37" cy="52" r="2.8" fill="{INK}"/><circle cx="59" cy="52" r="2.8" fill="{INK}"/></g>'
)
_SMILING = '<path d="M34 54q5-7 10 0M56 54q5-7 10 0"/>'
_LOWERED = '<path d="M34 52q5 5 10 0M56 52q5 5 10 0"/>'
_LIDDED = _OPEN + '<path d="M33 49.5h11M56 49.5h11"/>'
_GRIN = '<path d="M39 64h22q-1 11-11 11T39 64z" fill="#fff" stroke-width="2"/>'
_BLUSH = '<g fill="#f2647c66" stroke="none"><circle cx="31" cy="63" r="4.5"/><circle cx="69" cy="63" r="4.5"/></g>'
_WORRY = '<path d="M33 44l10-4M57 40l10 4"/>'
_EASE = '<path d="M34 42q5-3 9-1M57 41q4-2 9 1"/>'


def _drop(x: int, y: int) -> str:
    return f'<path d="M{x} {y}q-7 11 0 11t0-11z" fill="#6cc6ff" stroke="none"/>'


def _mouth(path: str) -> str:
    return f'<path d="{path}"/>'


_FEELINGS = {
    "crushed": ("#c5cbe6", _WORRY + _LOWERED + _mouth("M41 72q9-10 18 0") + _drop(34, 56) + _drop(66, 56)),
    "sad": ("#d3dcf5", _WORRY + _OPEN + _mouth("M42 71q8-7 16 0") + _drop(66, 57)),
    "nervous": ("#e4e0f7", _WORRY + _OPEN + _mouth("M41 69q3-3 6 0t6 0 6 0")),
    "hopeful": ("#d9f1f0", _EASE + _OPEN + _mouth("M43 67q7 4 14 0")),
    "relieved": ("#d3f3dc", _EASE + _LOWERED + _mouth("M40 65q10 9 20 0") + _BLUSH),
    "happy": ("#fff0b3", _EASE + _SMILING + _GRIN + _BLUSH),
    "smug": ("#ffdfc7", _mouth("M33 43l11 2M57 41q5-5 10-1") + _LIDDED + _mouth("M42 69q12 2 19-7")),
    "annoyed": ("#ffe3d6", _mouth("M33 42l11 3M56 45l11-3") + _LIDDED + _mouth("M43 69l14-1")),
    "angry": ("#ffb9b3", _mouth("M32 41l13 7M55 48l13-7") + _OPEN + _BLUSH
              + '<rect x="40" y="65" width="20" height="8" rx="3" fill="#fff" stroke-width="2"/>'),
    "uneasy": ("#ece6d2", _WORRY + _ASIDE + _mouth("M43 70l14-3") + _drop(75, 36)),
    "sorry": ("#dde9f7", _WORRY + _LOWERED + _mouth("M45 69q5-2 10 0") + _BLUSH),
    "amused": ("#ffe8c2", _EASE + _mouth("M34 48l9 4-9 4M66 48l-9 4 9 4") + _GRIN),
    "unsure": ("#ece6f5", _mouth("M33 43h10M57 40q5-3 10 1") + _ASIDE + _mouth("M43 68q7-2 14 2")),
    "friendly": ("#d3f3dc", _EASE + _OPEN + _mouth("M40 65q10 9 20 0")),
}  # fmt: skip


def face(look: str, feeling: str) -> str:
    """A square portrait. It is hidden from screen readers, since the feeling always stands beside it as a word."""
    skin, hair, shirt, behind, front, extra = _LOOKS[look]
    backdrop, features = _FEELINGS[feeling]
    return (
        f'<svg class="face" viewBox="0 0 100 100" aria-hidden="true"><path d="M0 0h100v100H0z" fill="{backdrop}"/>'
        f'<g fill="{hair}">{behind}</g><path d="M14 104c2-32 70-32 72 0z" fill="{shirt}"/>'
        f'<ellipse cx="50" cy="52" rx="28" ry="30" fill="{skin}"/><g fill="{hair}">{front}</g>{extra}'
        f'<g fill="none" stroke="{INK}" stroke-width="2.5" stroke-linecap="round" stroke-linejoin="round">'
        f"{features}</g></svg>"
    )
