"""`fastsim app`: the classroom in the browser."""

import shlex
from pathlib import Path
from typing import Any

from fastsim.cli import options as shared
from fastsim.errors import printable
from fastsim.options import Options


@shared.with_flags(
    Options,
    evaluators=True,
    without=["labels", "messages", "turns", "memory", "batch"],  # the page has controls for those that suit it
    max_calls="Stop each simulation after this many model calls.",
    max_cost="Stop each simulation before its cost can pass this.",
)
def app(
    port: shared.Port = 8765, no_browser: shared.NoBrowser = False, rule: shared.Rules = None, **options: Any
) -> None:
    """Explore classrooms in a web page on this computer."""
    from fastsim.answers.call_session import CallSession
    from fastsim.app.settings import Launch, Settings
    from fastsim.app.shown import check
    from fastsim.design.rule import read_rules
    from fastsim.web.server import serve

    CallSession.of(options)  # refuses a bad limit before the page opens
    named = {printable(shlex.quote(spec.strip())): read_rules(spec)[0] for spec in rule or ()}
    specs = {each.name: spec for spec, each in named.items()}
    launch = Launch(Path.cwd(), options, read_rules(list(named.values())), specs)
    # A rule may need a variable or a roster's column, which only the page can give.
    check(Settings.first(Launch(launch.root, options)).one(), source="options")

    def add_pages() -> None:
        from fastsim.app.pages import site

        site.add_pages(launch)

    serve(add_pages, title="The fastsim classroom", port=port, open_browser=not no_browser, icon="🏫")
