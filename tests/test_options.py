"""An option is declared once, and reaches every function, command and file that takes its group."""

import inspect
from typing import get_args

import pytest

import fastsim
from docs.generate import each_command
from fastsim.design.sweep_file import SweepFile
from fastsim.options import CallLimits, ClassOptions, ModelOptions, declared_in
from tests.fakes.commands import command
from tests.fakes.model_server import KEY, ModelServer

WITH_MODELS = {"run": [], "sweep": [], "fit": [], "search": [], "robustness": ["labels"], "audit": ["memory"]}
ONE_STYLE_BRIEFLY = ("--condition=none", "--condition=solution", "--set=days=5", "--set=threshold=0.2")
WITH_LIMITS = [*WITH_MODELS, "rescore", "check-judge", "check-styles"]


@pytest.mark.parametrize("name", WITH_LIMITS)
def test_a_command_and_its_function_take_the_whole_groups(name):
    wanted = {*declared_in(CallLimits), *(declared_in(ModelOptions) if name in WITH_MODELS else ())}
    (group,) = get_args(inspect.signature(getattr(fastsim, name.replace("-", "_"))).parameters["options"].annotation)
    assert wanted <= declared_in(group).keys()
    flags = {each.name for each in dict(each_command())[f"fastsim {name}"].params}
    assert wanted - flags == {"progress", *WITH_MODELS.get(name, ())} and "dry_run" in flags


def test_a_sweep_file_has_a_key_for_each_option_that_changes_a_row():
    assert {*declared_in(ModelOptions), *declared_in(ClassOptions)} <= SweepFile.model_fields.keys()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fastsim.run(max_call=3), 'no option "max_call". Did you mean "max_calls"'),
        (lambda: fastsim.sweep({"seeds": [1]}, roster="a.csv"), 'no option "roster"'),
        (lambda: fastsim.check_judge(judge="mock", turns=2), 'no option "turns"'),
        (lambda: fastsim.audit(backend="mock", out="out", memory=True), 'no option "memory"'),
        (lambda: fastsim.robustness(concurrency=0), "concurrency is 0, but must be from 1 to 1,024"),
    ],
)
def test_an_unknown_option_or_a_bad_limit_is_refused(call, message):
    with pytest.raises(fastsim.InputError, match=message):
        call()


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "s.toml", "--vary", "threshold=0.1:0.3", "--target", "affirming.stress=0.4", "--classrooms", 20),
        ("search", "s.toml", "--minimize", "stress", "--classrooms", 20),
        ("robustness", "--classrooms", 2, "--realizations", 2, *ONE_STYLE_BRIEFLY, "--out=o"),
    ],
)
def test_a_dry_run_calls_nobody_and_bounds_the_calls_of_a_bank_with_turns(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (tmp_path / "s.toml").write_text(
        'seeds = [1]\nconditions = ["affirming", "solution"]\nmodel = {days = 5, threshold = 0.2}'
    )
    rows = (f"{kind} {n},{kind}\n" for kind in ("dependence", "relationship", "fatigue") for n in (1, 2))
    (tmp_path / "bank.csv").write_text("message,message_type\n" + "".join(rows))
    with ModelServer() as server:
        backend = f'{{spec="openai:m", base_url="{server.base_url()}"}}'
        given = (*arguments, "--backend", backend, "--messages", "bank.csv", "--turns", 2, "--samples", 2)
        planned = command(*given, "--dry-run")
        assert (planned.status, server.count) == (0, 0)
        greatest = int(planned.out.partition("expected, ")[2].split()[0].replace(",", ""))
        assert command(*given).status == 0
        assert greatest / 4 <= server.count <= greatest
