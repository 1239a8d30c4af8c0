"""Print the benchmarks, and with --write put them into docs/performance.md."""

import argparse
import re

from bench import analysis, bank, calls_for_error, fit_coverage, redraw, scaling, start_up, tables
from bench.timed import ROOT

PAGE = ROOT / "docs/performance.md"
TABLES = {
    "hardware": tables.hardware,
    "comparison": tables.comparison,
    "widths": tables.widths,
    "rules": tables.additions,
    "start_up": start_up.table,
    "memory": tables.memory,
    "models": tables.models,
    "calls": calls_for_error.table,
    "bank": bank.table,
    "analysis": analysis.table,
    "fit": fit_coverage.table,
    "redraw": redraw.table,
}
PARTS = [*list(TABLES)[1:], "scaling"]


def _measure(part: str, write: bool) -> str:
    if part in TABLES:
        return TABLES[part]()
    curves = scaling.measure()
    if write:
        scaling.draw(curves, ROOT / "docs/images/scaling.png")
    return scaling.table(curves)


def _put(part: str, text: str) -> None:
    marked = re.compile(f"(?<=<!-- {part} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page = marked.sub(lambda _: f"{text}\n", PAGE.read_text(encoding="utf-8"), count=1)
    PAGE.write_text(page, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}, or all (default: comparison)")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    parts = PARTS if options.parts == ["all"] else options.parts or PARTS[:1]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    for part in ("hardware", *parts):
        text = _measure(part, options.write)
        print(text, end="\n\n", flush=True)
        if options.write:
            _put(part, text)


main()
