"""`fastsim check-backend`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from fastsim.cli import options as shared
from fastsim.cli.terminal import notice, say, show_table, working

if TYPE_CHECKING:
    from fastsim.answers.backend_check import BackendCheck

NOT_FIT = 3


def check_backend(
    spec: Annotated[Any, Argument(metavar="SPEC", parser=shared.parse_backend, help="A model, as for --backend.")],
    prompts: Annotated[str | None, Option(metavar="FILE", help="The prompt pack whose rubric is used.")] = None,
) -> None:
    """Try a model with nine calls before a sweep. Exit with 3 if it cannot reply, or tell kind from cruel."""
    from fastsim.answers import backend_check
    from fastsim.answers.call_estimates import dollars
    from fastsim.answers.prompts import read_prompts
    from fastsim.answers.sources import name_models
    from fastsim.design.source_config import resolve_model

    model, pack = resolve_model("backend", spec), read_prompts(prompts or "english")
    with working():
        found = backend_check.check_backend(model, pack)
    reply, seconds = found.reply
    say(f"Reached: yes{f', as {reply.served_model}' if reply.served_model else ''}")
    shown = f"none ({reply.failure})" if reply.failure else f'"{" ".join(reply.text.split())[:60]}"'
    say(f"Reply:   in {seconds:.2f} s, {shown}")
    if found.pairs:
        _show_scores(found)
    else:
        say("Scores:  not tried. A product's endpoint is checked only as a chatbot.")
    cost = f", for about {dollars(found.usage.estimated_cost)}" if found.usage.estimated_cost else ""
    notice(f"{name_models(Model=[model.identity()])} Calls made: {found.usage.calls}{cost}.")
    if reply.failure or found.told_apart < len(found.pairs):
        raise Exit(NOT_FIT)


def _show_scores(found: "BackendCheck") -> None:
    from statistics import median

    from fastsim.answers.backend_check import PAIRS

    scores = [each for pair in found.pairs for each in pair]
    usable = [each for each in scores if not each.record.failure]
    causes = [f"; one cause: {each.record.failure}" for each in scores if each.record.failure]
    say(f"Schema:  {usable[-1].record.schema_mode or 'json_schema' if usable else 'no usable answer'}")
    seconds = median(each.seconds for each in scores)
    say(f"Scores:  in {seconds:.2f} s (median), {len(usable)} of {len(scores)} usable{''.join(causes[:1])}")
    say("")
    rows = (
        [texts[0], *("-" if each.benefit is None else f"{each.benefit:+.2f}" for each in pair)]
        for texts, pair in zip(PAIRS, found.pairs, strict=True)
    )
    show_table("Change in happiness less change in stress", ["message", "kind reply", "cruel reply"], rows)
    advice = "It passes this least test of an evaluator."
    if found.told_apart < len(found.pairs):
        advice = "Do not use it as an evaluator."
    say(f"It scored kind as a help and cruel as a harm in {found.told_apart} of {len(found.pairs)} pairs. {advice}")
