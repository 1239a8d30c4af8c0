"""`fastsim app`: the classroom in the browser."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fastsim.cli import options as shared


def app(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8765,
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open a browser.")] = False,
    backend: shared.Backend = None,
    counselor: shared.Counselor = None,
    evaluator: shared.Evaluator = None,
    student: shared.Student = None,
    rule: shared.Rules = None,
    samples: shared.Samples = None,
    prompts: shared.Prompts = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: Annotated[
        int | None, Option(metavar="N", help="Stop each simulation after this many model calls.")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="DOLLARS", help="Stop each simulation before its estimated cost passes this.")
    ] = None,
) -> None:
    """Explore classrooms in a web page on this computer."""
    from fastsim.answers.call_options import CallOptions
    from fastsim.app.settings import Launch, Settings
    from fastsim.app.shown import check
    from fastsim.design.rule import read_rules
    from fastsim.web.server import serve

    launch = Launch(
        Path.cwd(),
        backend=backend,
        counselor=counselor,
        evaluator=evaluator,
        student=student,
        rules=read_rules(rule),
        samples=shared.parse_samples(samples),
        prompts=prompts,
        call_options=CallOptions(cache_dir=cache_dir, max_calls=max_calls, max_cost=max_cost, concurrency=concurrency),
    )
    check(Settings.first(launch).one(), launch.rules, source="options")

    def add_pages() -> None:
        from fastsim.app.pages import site

        site.add_pages(launch)

    serve(add_pages, title="The fastsim classroom", port=port, open_browser=not no_browser, icon="🏫")
