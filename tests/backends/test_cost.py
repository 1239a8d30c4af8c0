"""Cost in money: prices, the dry run, the end of a command, and the limit."""

import re

import pytest

import fastsim
from fastsim_backends import BackendSettings, Budget, Halt
from fastsim_backends.settings import Prices
from fastsim_backends.spending import prices_of
from tests.backends.asking import ask_all, questions
from tests.fakes.commands import command
from tests.fakes.model_protocols import Reply

DESIGN = {"seeds": [1, 2], "conditions": ["affirming"], "samples": 1, "model": {"students": 4, "threshold": 0.1}}
PRICED = '{spec="openai:m", prices={input=100, output=400}}'


@pytest.mark.parametrize(
    ("table", "prices"),
    [
        ({"spec": "openai:gpt-4o-mini"}, (0.15, 0.6)),
        ({"spec": "anthropic:claude-sonnet-4-5"}, (3, 15)),
        ({"spec": "gemini:gemini-2.5-flash"}, (0.3, 2.5)),
        ({"spec": "openai:gpt-4o-mini", "prices": {"input": 1, "output": 2}}, (1, 2)),
        ({"spec": "openai:gpt-4o-mini", "base_url": "http://localhost:4000/v1"}, None),
        ({"spec": "openai:unheard-of"}, None),
        ({"spec": "mock"}, (0, 0)),
    ],
)
def test_prices_are_the_users_own_or_published_or_unknown(table, prices):
    settings = BackendSettings(**table)
    assert prices_of(settings) == (prices and Prices(input=prices[0], output=prices[1]))
    assert "prices" not in settings.identity()


def test_a_plan_prices_each_model_and_halves_only_what_goes_in_batches(server):
    def cost(counselor, evaluator, **options):
        models = {
            "counselor": {"spec": "openai:a", "prices": dict.fromkeys(("input", "output"), counselor), "batch": False},
            "evaluator": {"spec": "openai:b", "prices": dict.fromkeys(("input", "output"), evaluator)},
        }
        return fastsim.plan(DESIGN, fetch_only=True, **models, **options)

    both = cost(1e6, 1e6)
    assert (both.cost.expected, both.cost.greatest) == (both.calls.expected_tokens, both.calls.greatest_tokens)
    assert both.cost.rounds == 0
    batched = cost(1e6, 1e6, batch=True).cost
    assert batched.expected == cost(1e6, 0).cost.expected + cost(0, 1e6).cost.expected / 2 and batched.rounds == 1
    assert fastsim.plan(DESIGN, backend="openai:m").cost.unpriced == ("openai:m",) and server.count == 0


def test_the_limit_stops_a_command_which_says_what_it_cost_and_resumes(server):
    run = ["run", "--backend", PRICED, "--samples", 1, "--condition", "affirming", "--concurrency", 1]
    assert re.search(
        r"Cost:   about \$[\d.]+ expected, \$[\d.]+ at most \(an estimate\)", command(*run, "--dry-run").out
    )
    stopped = command(*run, "--max-cost", 1)
    paid = float(re.search(r"Cost: about \$([\d.]+) \(an estimate\)", stopped.err)[1])
    assert stopped.status == 1 and "the limit on cost, $1" in stopped.err and 0.45 < paid <= 1
    assert command(*run).status == 0 and len({(sent.system, sent.prompt) for sent in server.requests}) == server.count
    assert "Cost" not in command(*run, "--max-cost", 0).err


def test_the_cost_is_that_of_the_tokens(server):
    done = fastsim.sweep(DESIGN, backend={"spec": "openai:m", "prices": {"input": 2, "output": 8}}).invocation
    assert done["estimated_cost"] == pytest.approx((2 * done["input_tokens"] + 8 * done["output_tokens"]) / 1e6)
    assert done["estimated_cost"] > 0


def test_one_limit_covers_all_stages_of_an_audit(server, tmp_path):
    options = ["--classrooms", 2, "--students", 3, "--days", 5, "--samples", 1, "--concurrency", 4]
    ran = command(
        "audit", "--backend", PRICED, "--judge", PRICED, *options, "--max-cost", 6, "--out", tmp_path / "audit"
    )
    assert ran.status == 1 and 5.2 < float(re.search(r"Cost: about \$([\d.]+)", ran.err)[1]) <= 6
    assert any(not sent.system for sent in server.requests)  # the audited chatbot's stage was reached


def test_an_unknown_price_is_never_taken_as_free(server):
    run = ["run", "--backend", "openai:m", "--samples", 1, "--condition", "affirming"]
    ran = command(*run, "--max-cost", 5)
    assert ran.status == 1 and "prices = {input" in ran.err and server.count == 0
    assert "Cost: not known for openai:m" in command(*run).err


def test_a_server_that_counts_no_tokens_is_not_free(server):
    server.fault_for = lambda _: Reply(200, {"choices": [{"message": {"content": "x" * 400}}]})
    settings = server.settings(prices={"input": 0, "output": 1e4}, max_output_tokens=100)
    with pytest.raises(Halt, match="limit on cost"):
        ask_all(settings, questions(10), budget=Budget(None, max_cost=3))
    assert server.count == 3


@pytest.mark.parametrize("limit", ["-1", "nan", "inf"])
def test_a_limit_that_is_no_amount_is_refused(limit):
    ran = command("run", "--backend", "mock", "--max-cost", limit)
    assert ran.status == 2 and "max_cost is" in ran.err
