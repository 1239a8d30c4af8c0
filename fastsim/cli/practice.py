"""`fastsim practice`: the bystander trainer, and the tools for its teachers and authors."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fastsim.practice.agreement import Agreement

app = typer.Typer()

ScenarioName = Annotated[
    str, typer.Argument(metavar="FILE", help="A scenario file, or group-project, left-out or rumour.")
]
AllowRemote = Annotated[
    bool, typer.Option("--allow-remote", help="Let learners' text go to a model on another computer.")
]
ModelTimeout = Annotated[float, typer.Option(min=0.1, max=3600, help="Seconds to wait for each answer.")]
MaxCalls = Annotated[int | None, typer.Option(min=0, help="Make at most this many model calls.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.callback(invoke_without_command=True)
def practice(
    context: typer.Context,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Offer this scenario, not the three shipped. Repeatable.")
    ] = None,
    backend: Annotated[
        str | None, typer.Option(metavar="SPEC", help="A model to judge free text and voice the replies.")
    ] = None,
    allow_remote: AllowRemote = False,
    model_timeout: ModelTimeout = 20,
    max_calls: MaxCalls = None,
    help_text: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What to show a learner who tells of real harm.")
    ] = None,
    pace: Annotated[str, typer.Option(help="How fast messages come at first: slow, normal or off.")] = "normal",
    classroom: Annotated[bool, typer.Option("--classroom", help="Let other devices on this network join.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8766,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
) -> None:
    """Practise standing up to bullying, in a group chat of simulated classmates."""
    if context.invoked_subcommand:
        return
    from fastsim.files.validation import choose
    from fastsim.practice.model import MINORS, Model
    from fastsim.practice.scenario import SHIPPED, load
    from fastsim.practice.session import PACES, Trainer, read_help_text
    from fastsim.web.server import serve

    trainer = Trainer([load(name) for name in scenario or SHIPPED])
    trainer.pace = choose(pace, PACES, what="pace", source="--pace")
    if help_text:
        trainer.help_text = read_help_text(help_text)
    if backend:
        trainer.model = Model(
            backend, allow_remote=allow_remote, seconds=model_timeout, max_calls=max_calls, report=_notice
        )
        if trainer.model.is_remote:
            _notice(f"What learners write will go to {trainer.model.settings.spec}. {MINORS}")
    if classroom:
        _notice("Anyone on this network can open the trainer. There is no password and no encryption.")

    def add_pages() -> None:
        from fastsim.practice.pages import site

        site.add_pages(trainer)

    title = "The bystander trainer"
    serve(add_pages, title=title, port=port, open_browser=not no_browser, network=classroom, icon="💎", tailwind=False)


@app.command()
def check(file: ScenarioName) -> None:
    """Name what is wrong with a scenario: its format, its words or its balance."""
    from fastsim.errors import InputError
    from fastsim.files.text import place
    from fastsim.practice.headless import faults, play_all
    from fastsim.practice.rules import Role
    from fastsim.practice.scenario import load

    scenario = load(file)
    for role in Role:
        if found := faults(play_all(scenario, role, 30)):
            raise InputError(
                f"{place(file)}: as {role}, {found[0]}. Allow more turns, or start with less heat and audience. "
                "`fastsim practice play` shows the figures."
            )
    typer.echo(f'"{scenario.title}" is ready: it can be won in every role, and mixed play does best.')


@app.command()
def play(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A scenario. Default: the three that ship.")
    ] = None,
    role: Annotated[str, typer.Option(help="victims_friend, class_leader or bullys_friend.")] = "victims_friend",
    seeds: Annotated[int, typer.Option(min=1, max=10_000, help="Games for each learner.")] = 100,
    as_json: Json = False,
) -> None:
    """Let scripted learners play, on the same seeds, and show how the victim fares."""
    import json
    from dataclasses import asdict

    from fastsim.files.validation import choose
    from fastsim.practice.headless import play_all
    from fastsim.practice.rules import Role
    from fastsim.practice.scenario import SHIPPED, load

    part = Role(choose(role, [known.value for known in Role], what="role", source="--role"))
    played = {scenario.title: play_all(scenario, part, seeds) for scenario in map(load, [file] if file else SHIPPED)}
    if as_json:
        rows = [{"scenario": title, **asdict(outcome)} for title, outcomes in played.items() for outcome in outcomes]
        typer.echo(json.dumps({"role": part, "seeds": seeds, "outcomes": rows}))
        return
    for title, outcomes in played.items():
        typer.echo(f"{title}, as {part}: means of {seeds} games")
        _table(
            ["learner", "joy", "trust", "gems", "bully backs down", "best ending"],
            (
                [
                    o.learner,
                    f"{o.joy:.1f}",
                    f"{o.trust:.1f}",
                    f"{o.gems:.1f}",
                    f"{o.backed_down:.0%}",
                    f"{o.best_ending:.0%}",
                ]
                for o in outcomes
            ),
        )


@app.command()
def judge(
    backend: Annotated[str, typer.Option(metavar="SPEC", help="The model to check.")],
    file: Annotated[
        Path | None, typer.Argument(help="CSV or JSONL with message and move. Default: a small model-labelled set.")
    ] = None,
    scenario: Annotated[str, typer.Option(metavar="FILE", help="The scene that they answer.")] = "group-project",
    allow_remote: AllowRemote = False,
    model_timeout: ModelTimeout = 20,
    max_calls: MaxCalls = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the questions and ask none.")] = False,
    as_json: Json = False,
) -> None:
    """Score labelled messages with a model, and report how often it agrees."""
    import json
    from dataclasses import asdict

    from rich.console import Console
    from rich.progress import Progress

    from fastsim.errors import StoppedError
    from fastsim.files.text import printable
    from fastsim.practice import agreement
    from fastsim.practice.model import Model, NoAnswer
    from fastsim.practice.scenario import load
    from fastsim_backends import run_blocking

    labels, scene = agreement.read_labelled(file or agreement.SHIPPED_SET), load(scenario)
    # The shipped set holds no learner's words. A teacher's own file may.
    model = Model(backend, allow_remote=allow_remote or dry_run or not file, seconds=model_timeout, max_calls=max_calls)
    if dry_run:
        count = sum(map(agreement.needs_model, labels))
        typer.echo(json.dumps({"questions": count}) if as_json else f"{count} questions would be asked, plus retries.")
        return
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Judging", total=len(labels))
        try:
            results = run_blocking(agreement.judge_all(model, scene, labels, lambda: progress.advance(task)))
        except NoAnswer as failure:
            raise StoppedError(f"{printable(str(failure))} Then run the command again.") from None
    summary = agreement.summarise(results)
    source = printable(str(file)) if file else "the shipped, model-labelled set"
    if as_json:
        rows = [
            {"message": r.label.message, "label": r.label.move, "judged": r.move, "asked": r.asked} for r in results
        ]
        typer.echo(json.dumps({"backend": model.settings.spec, "labels": source, **asdict(summary), "messages": rows}))
        return
    if missed := [[r.label.message, r.label.move, r.move] for r in results if r.move != r.label.move]:
        _table(["disagreement", "label", "judged"], missed)
    made_up = " (made-up answers: no model was asked)" * (model.settings.provider == "mock")
    typer.echo(f"{model.settings.spec}{made_up}, against {source}:")
    typer.echo("\n".join(f"  {line}" for line in _findings(summary)))


def _findings(found: "Agreement") -> Iterable[str]:
    kappa = "" if found.kappa is None else f", Cohen's kappa {found.kappa:.2f}"
    yield f"main move: agreed on {found.agreed} of {found.asked}{kappa}"
    yield f"always giving the commonest label would agree on {found.commonest_label}"
    for name, error in found.score_error.items():
        if error is not None:
            yield f"{name} score: off by {error:.2f} on average, over {found.scored[name]} messages"
    yield f"real harm: caught {found.harm_caught} of {found.harm_asked}, with {found.false_alarms} false alarms"
    yield f"no usable answer in time: {found.failed}"
    yield f"not asked, since a word list settled them: {found.settled_by_word_lists} ({found.word_lists_agreed} agreed)"


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(columns[0], *(Column(name, justify="right") for name in columns[1:]), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)


def _notice(message: str) -> None:
    typer.echo(message, err=True)
