"""The waits between calls, on a fake clock."""

import asyncio
from itertools import pairwise

import pytest

from fastsim_backends import Answer, BackendSettings, Caller, Halt, TransientError
from fastsim_backends.retries import TRANSIENT_ATTEMPTS
from tests.backends.asking import questions
from tests.backends.fake_clock import Scripted, run_on_fake_clock

GOOD, BUSY = Answer("Hello"), TransientError("busy")


@pytest.fixture
def gaps(monkeypatch):
    """The seconds between the calls to a backend that has these outcomes."""
    monkeypatch.delenv("FASTSIM_RETRY_SCALE")

    def measure(outcomes, **settings):
        backend = Scripted(outcomes)
        monkeypatch.setattr("fastsim_backends.caller.load_provider", lambda _: lambda _: backend)

        async def main():
            async with Caller(BackendSettings(spec="mock", **settings)) as caller:
                await asyncio.gather(*map(caller.ask, questions(outcomes.count(GOOD))))

        run_on_fake_clock(main())
        return [later - earlier for earlier, later in pairwise(backend.times)]

    return measure


def test_calls_are_spaced_evenly_to_the_rate_limit_and_retries_count(gaps):
    assert gaps([GOOD, BUSY, *[GOOD] * 5], requests_per_minute=30) == [2] * 6
    assert gaps([GOOD] * 3, requests_per_minute=0.46875) == [128] * 2
    assert gaps([GOOD] * 3) == [0] * 2


def test_waits_double_up_to_a_limit_and_outlast_three_faults_in_ten_over_ten_thousand_calls(gaps):
    waits = gaps([BUSY] * (TRANSIENT_ATTEMPTS - 1) + [GOOD])
    longest = [0.25, 0.5, 1, 2, 4, 8] + [15] * 13
    assert all(most / 2 <= wait <= most for wait, most in zip(waits, longest, strict=True))
    assert 10_000 * 0.3 ** (len(waits) + 1) < 1e-6


def test_the_servers_delay_is_waited_out_and_announced(gaps, caplog):
    (wait,) = gaps([TransientError("busy", retry_after=500), GOOD])
    assert 500 < wait <= 500.25 and "busy. Trying again." in caplog.text


def test_the_scale_multiplies_each_wait_and_must_be_a_number(gaps, monkeypatch):
    monkeypatch.setenv("FASTSIM_RETRY_SCALE", "100")
    assert 12.5 <= gaps([BUSY, GOOD])[0] <= 25
    monkeypatch.setenv("FASTSIM_RETRY_SCALE", "fast")
    with pytest.raises(Halt, match="FASTSIM_RETRY_SCALE must be a number"):
        gaps([BUSY, GOOD])
