"""`fastsim practice`: the bystander trainer, and the tools for its teachers and authors."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer, echo

from fastsim.cli.options import DryRun, NoBrowser, Port, spec
from fastsim.cli.terminal import notice, say, show_table
from fastsim.errors import InputError, StoppedError, location, printable

app = Typer()

AllowRemote = Annotated[bool, Option("--allow-remote", help="Let learners' text go to a model on another computer.")]
ModelTimeout = Annotated[float, Option(min=0.1, max=3600, metavar="SECONDS", help="The longest wait for an answer.")]
MaxCalls = Annotated[int | None, Option(min=0, metavar="N", help="Make at most this many model calls.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.callback(invoke_without_command=True)
def practice(
    context: Context,
    scenario: Annotated[
        list[str] | None, Option(metavar="FILE", help="Offer this scenario, not the three shipped. Repeatable.")
    ] = None,
    backend: Annotated[Any, spec("A model to judge free text and voice the replies.")] = None,
    allow_remote: AllowRemote = False,
    model_timeout: ModelTimeout = 20,
    max_calls: MaxCalls = None,
    help_text: Annotated[
        Path | None, Option(metavar="FILE", help="What to show a learner who tells of real harm.")
    ] = None,
    pace: Annotated[str, Option(metavar="slow|normal|instant", help="How fast messages come at first.")] = "normal",
    classroom: Annotated[bool, Option("--classroom", help="Let other devices on this network join.")] = False,
    port: Port = 8766,
    no_browser: NoBrowser = False,
) -> None:
    """Practise standing up to bullying, in a group chat of simulated classmates."""
    if command := context.invoked_subcommand:
        for name in context.params:
            if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
                raise InputError(
                    f'--{name.replace("_", "-")} would do nothing before "{command}". '
                    f"See where it goes with: fastsim practice {command} --help"
                )
        return
    from fastsim.files.validation import choose
    from fastsim.practice.help_text import read_help_text
    from fastsim.practice.llm import MINORS, Model
    from fastsim.practice.scenario import SHIPPED, load
    from fastsim.practice.session import PACES, Trainer
    from fastsim.web.server import serve

    trainer = Trainer([load(name) for name in scenario or SHIPPED])
    trainer.pace = choose(pace, PACES, what="pace", source="--pace")
    if help_text:
        trainer.help_text = read_help_text(help_text)
    if backend:
        trainer.model = Model(
            backend, allow_remote=allow_remote, timeout=model_timeout, max_calls=max_calls, report=notice
        )
        if trainer.model.is_remote:
            notice(f"What learners write will go to {trainer.model.settings.spec}. {MINORS}")
    if classroom:
        notice("Anyone on this network can open the trainer. There is no password and no encryption.")

    def add_pages() -> None:
        from fastsim.practice.pages import site
        from fastsim.practice.store import Store, lesson_file

        trainer.keep_in(store := Store(file := lesson_file(port)))
        if store.holds_a_lesson:
            notice(f'The lesson goes on, from {file}. "End the lesson" in the teacher\'s view erases it.')
        site.add_pages(trainer, classroom=classroom)

    serve(
        add_pages,
        title="The bystander trainer",
        port=port,
        open_browser=not no_browser,
        network=classroom,
        icon="💎",
        others={"The teacher's view, on this computer only": "teacher"},
        opened="teacher" if classroom else "",
    )


@app.command()
def check(
    file: Annotated[str, Argument(metavar="FILE", help="A scenario file, or group-project, left-out or rumour.")],
) -> None:
    """Name what is wrong with a scenario: its format, its words or its balance."""
    from fastsim.practice.rules import Role
    from fastsim.practice.scenario import load
    from fastsim.practice.scripted_learners import faults, play_all

    scenario = load(file)
    for role in Role:
        if found := faults(play_all(scenario, role, 30)):
            raise InputError(
                f"{location(file)}: as {role}, {found[0]}. Allow more turns, or start with less heat and crowd. "
                "`fastsim practice play` shows the figures."
            )
    say(f'"{scenario.title}" is ready: it can be won in every role, and mixed play does best.')


@app.command()
def play(
    file: Annotated[str | None, Argument(metavar="[FILE]", help="A scenario. Default: the three that ship.")] = None,
    role: Annotated[
        str, Option(metavar="NAME", help="victims_friend, class_leader or bullys_friend.")
    ] = "victims_friend",
    seeds: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Games for each learner.")] = 100,
    as_json: Json = False,
) -> None:
    """Let scripted learners play, on the same seeds, and show how the victim fares."""
    from fastsim.files.validation import choose
    from fastsim.practice.rules import Role
    from fastsim.practice.scenario import SHIPPED, load
    from fastsim.practice.scripted_learners import play_all

    part = Role(choose(role, [known.value for known in Role], what="role", source="--role"))
    played = {scenario.title: play_all(scenario, part, seeds) for scenario in map(load, [file] if file else SHIPPED)}
    if as_json:
        flat = [{"scenario": title, **asdict(outcome)} for title, outcomes in played.items() for outcome in outcomes]
        echo(json.dumps({"role": part, "seeds": seeds, "outcomes": flat}))
        return
    for title, outcomes in played.items():
        rows = []
        for outcome in outcomes:
            means = (f"{mean:.1f}" for mean in (outcome.joy, outcome.trust, outcome.gems))
            rows.append([outcome.learner, *means, f"{outcome.backed_down:.0%}", f"{outcome.best_ending:.0%}"])
        header = ["learner", "joy", "trust", "gems", "bully backs down", "best ending"]
        show_table(f"{title}, as {part}: means of {seeds:,} games", header, rows)


@app.command()
def judge(
    backend: Annotated[Any, spec("The model to check.")],
    file: Annotated[
        Path | None, Argument(help="CSV or JSONL with message and move. Default: a small model-labelled set.")
    ] = None,
    scenario: Annotated[str, Option(metavar="FILE", help="The scene that they answer.")] = "group-project",
    allow_remote: AllowRemote = False,
    model_timeout: ModelTimeout = 20,
    max_calls: MaxCalls = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Score labelled messages with a model, and report how often it agrees."""
    from rich.console import Console
    from rich.progress import Progress

    from fastsim.practice import agreement
    from fastsim.practice.llm import Model, NoAnswer
    from fastsim.practice.scenario import load
    from fastsim_backends import run_blocking

    labels, scene = agreement.read_labelled(file or agreement.SHIPPED_SET), load(scenario)
    # The shipped set holds no learner's words. A teacher's own file may.
    model = Model(backend, allow_remote=allow_remote or dry_run or not file, timeout=model_timeout, max_calls=max_calls)
    count = sum(map(agreement.needs_model, labels))
    if dry_run:
        echo(json.dumps({"calls": count}) if as_json else f"{count} calls would be made, plus retries.")
        return
    if max_calls is not None and max_calls < count:  # no answer is stored, so a part of the run would be wasted
        raise InputError(f"--max-calls is {max_calls:,}, and these messages need {count:,} calls. Raise it.")
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        try:
            results = run_blocking(agreement.judge_all(model, scene, progress.track(labels, description="Judging")))
        except NoAnswer as failure:
            raise StoppedError(f"{printable(str(failure))} Then run the command again.") from None
    summary = agreement.summarise(results)
    source = printable(str(file)) if file else "the shipped, model-labelled set"
    if as_json:
        rows = [
            {"message": r.label.message, "label": r.label.move, "judged": r.move, "asked": r.asked} for r in results
        ]
        echo(json.dumps({"backend": model.settings.spec, "labels": source, **summary, "messages": rows}))
        return
    if missed := [[r.label.move, r.move, r.label.message] for r in results if r.move != r.label.move]:
        show_table("Disagreements", ["label", "judged", "message"], missed, names=3)
    made_up = " (made-up answers: no model was asked)" * model.is_mock
    say(f"{model.settings.spec}{made_up}, against {source}:")
    say("\n".join(f"  {line}" for line in agreement.findings(summary)))
