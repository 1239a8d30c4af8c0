import re

import pytest

from fastsim.errors import InputError
from fastsim.practice.pages.editor import Draft
from fastsim.practice.scenario import SHIPPED, general, load, to_toml
from fastsim.practice.word_lists import unfit_word
from tests.released.test_scenario import SPECIMEN


@pytest.mark.parametrize("name", [*SHIPPED, SPECIMEN])
def test_an_untouched_draft_is_its_scenario(name):
    assert Draft(load(name)).scenario() == load(name)


def test_a_new_story_drops_the_old_lines_but_for_those_that_were_rewritten_or_kept():
    draft = Draft(original := load("group-project"))
    draft.write("lines.victim.sinks", "i slipped\n\n sorry ")
    draft.write("background", "The football match was lost.")
    scenario = draft.scenario()
    assert not re.search("slide|volcano|friday|trashed", to_toml(scenario), re.IGNORECASE)
    assert (scenario.openings, scenario.lines_for("victim", "sinks")) == (general().openings, ["i slipped", "sorry"])
    draft.keep_lines = True
    assert (draft.scenario().openings, draft.scenario().choices) == (original.openings, original.choices)


def test_a_new_name_keeps_the_lines_and_an_edited_list_keeps_its_scores():
    draft = Draft(original := load("group-project"))
    draft.write("cast.bully.name", "Killian")
    draft.write("choices.confront", draft.text("choices.confront") + "\nEnough.")
    draft.write("lines.bully.taunt", " ")
    draft.write("openings", "killian: hi\nVictim: oh\n\n\n{reinforcer}: lol")
    scenario = draft.scenario()
    assert scenario.choices["confront"][:-1] == original.choices["confront"]
    assert scenario.lines_for("bully", "taunt") == general().lines.bully["taunt"]
    assert scenario.openings == [["bully: hi", "victim: oh"], ["reinforcer: lol"]]
    draft.write("openings", "nobody: hi")
    with pytest.raises(InputError, match=r'"openings".*start this with "bully:"'):
        draft.scenario()


def test_the_word_list_matches_words_and_not_their_parts():
    ordinary = (
        "Akshita Killian Yamashita Fagan Kinoshita Ishita Shittu Harshit Sexton Pornthip Slutsky Wankhede Killarney "
        "Dickson Hancock Cassidy Spazzola Fagerberg skill Essex retardant 455 who're"
    )
    assert [word for word in ordinary.split() if unfit_word(word)] == []
    unfit = (
        "kill killing killer k1lled killurself shit shitty shittt bullshit sh1thead fuck fuuuck fucking motherfucker "
        "fag faggot sexy sexting porn bitches slutty wanker retarded spaz suicidal overdosed a55 dickhead"
    )
    assert [word for word in [*unfit.split(), "cutting myself", "starve yourself"] if not unfit_word(word)] == []
