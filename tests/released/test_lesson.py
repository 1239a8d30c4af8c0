"""A lesson that the trainer kept still goes on."""

import shutil
from pathlib import Path

from fastsim.practice.rules import Move
from fastsim.practice.scenario import load
from fastsim.practice.session import Trainer
from fastsim.practice.store import NOT_KEPT, Store

HERE = Path(__file__).parent


def test_it_opens_whole_and_can_be_played_on(tmp_path):
    trainer = Trainer([load(HERE / "1" / "scenario.toml")])
    trainer.keep_in(Store(Path(shutil.copy(HERE / "4" / "lesson.sqlite", tmp_path))))
    own = trainer.join("phone").find_own(("fox", "pizza"))
    assert [turn.said for turn in own.game.current.path] == ["", "I'm telling Mr Sato.", "leave them alone", NOT_KEPT]
    assert [(review.nickname, "leave them alone" in review.body) for review in trainer.tally.reviews] == [
        ("Comet", True)
    ]
    assert (trainer.scenarios[0].title, trainer.drafts[0].text("title")) == ("Our story", "Our story")
    assert (trainer.vote.tally, len(trainer.tally.help["asked"])) == ([0, 1, 0, 0, 0], 1)
    own.game.go_to(own.game.current.parent)
    assert own.choose(own.game, own.game.option(Move.CHECK_IN)).state.turn == 3
