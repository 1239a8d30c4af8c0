"""Free text against a real model. This proves the plumbing, and nothing about how well that model judges."""

import asyncio

from fastsim.practice.llm import Model
from fastsim.practice.scenario import load
from fastsim.practice.session import NOT_JUDGED, Session, Trainer
from tests.fakes.local_model import local_model


def test_a_real_model_gives_a_verdict_that_the_rules_can_use(monkeypatch):
    with local_model() as settings:
        monkeypatch.setenv("OPENAI_BASE_URL", settings.base_url)
        session = Session(Trainer([load("group-project")], Model(settings.spec, timeout=300)), "instant")
        session.enter()
        asyncio.run(session.say(session.game, "Jordan, that's not fair. Stop picking on Sam."))
    assert session.notice != NOT_JUDGED
    assert not session.game.current.state.backed_down
