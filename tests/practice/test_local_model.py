"""Free text against a real model. This proves the plumbing, and nothing about how well that model judges."""

import asyncio

import pytest

from fastsim.practice.llm import Model
from fastsim.practice.scenario import load
from fastsim.practice.session import NOT_JUDGED, Trainer
from tests.fakes.local_model import local_model


@pytest.mark.slow
def test_a_real_model_gives_a_verdict_that_the_rules_can_use(monkeypatch):
    with local_model() as settings:
        monkeypatch.setenv("OPENAI_BASE_URL", settings.base_url)
        player = Trainer([load("group-project")], Model(settings.spec, timeout=300)).join()
        player.enter()
        asyncio.run(player.say(player.game, "Jordan, that's not fair. Stop picking on Sam."))
    assert player.notice != NOT_JUDGED
    assert not player.game.current.state.backed_down
