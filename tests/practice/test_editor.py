import re

import pytest

from fastsim.practice.draft import Draft, NotReady, blank
from fastsim.practice.scenario import SHIPPED, general, load, to_toml
from fastsim.practice.word_lists import unfit_word
from tests.released.test_scenario import SPECIMEN


@pytest.mark.parametrize("name", [*SHIPPED, SPECIMEN])
def test_an_untouched_draft_is_its_scenario(name):
    assert Draft(load(name)).scenario() == load(name)


def test_a_new_story_drops_the_shipped_lines_and_none_that_the_teacher_wrote():
    draft = Draft(original := load("group-project"))
    draft.write("lines.victim.sinks", draft.text("lines.victim.sinks") + "\ni slipped\n\n sorry ")
    draft.write("background", "The football match was lost.")
    scenario = draft.scenario()
    assert not re.search("slide|volcano|friday|trashed|popular", to_toml(scenario), re.IGNORECASE)
    assert (scenario.openings, scenario.lines_for("victim", "sinks")) == (general().openings, ["i slipped", "sorry"])
    draft.said_to_be_new = False
    assert (draft.scenario().openings, draft.scenario().choices) == (original.openings, original.choices)


def test_a_few_new_words_make_no_new_story():
    draft = Draft(original := load("group-project"))
    draft.write("background", background := original.background.replace("science", "history") + " It is raining.")
    assert draft.scenario() == original.model_copy(update={"background": background})


def test_a_lines_replies_are_edited_under_it_and_stay_with_it_in_a_new_story():
    draft = Draft(load("rumour"))
    shipped = draft.text("choices.comfort").splitlines()[0]
    draft.write("choices.comfort", f"{shipped}\n> Dani: my own reply\nChin up.\n> Backs down: fine")
    draft.write("background", "The football match was lost.")
    choices = draft.scenario().choices["comfort"]
    assert [(choice.say, choice.replies, choice.backs_down) for choice in choices] == [
        (shipped, ["victim: my own reply"], ""),
        ("Chin up.", [], "fine"),
    ]


def test_a_blank_story_has_nothing_of_the_old_one_but_its_names():
    story = blank(original := load("rumour"))
    assert (story.choices, story.cast.bully.traits, story.cast.bully.name) == ({}, "", original.cast.bully.name)


def test_a_name_is_changed_in_an_opened_file_too_but_never_an_ordinary_word():
    draft = Draft(load("rumour"))
    draft.write("openings", "kit: ALEX has Kit's football kit\nAlex: alexa, tell Mrs Lindqvist")
    draft = Draft(draft.scenario())
    for key, name in {"cast.reinforcer.name": "Alex", "cast.bully.name": "Kit", "adult": "Mr Oz"}.items():
        draft.write(key, name)
    assert draft.scenario().openings == [["reinforcer: KIT has Alex's football kit", "bully: alexa, tell Mr Oz"]]


@pytest.mark.parametrize(
    ("key", "words", "fault"),
    [
        ("openings", "nobody: hi", '"nobody: hi": start this with "bully:"'),
        ("openings", "bully: hi\n" * 6, "There are 6 lines. Keep it to 5."),
        ("choices.check_in", "You OK?\n> Alex: no", 'Only the victim sees a "check_in"'),
        ("title", "", "This is empty."),
        ("cast.victim.name", "alex", "Two characters have the same name."),
        ("choices.comfort", "Hi {pal}", '"Hi {pal}": unknown placeholder'),
    ],
)
def test_a_fault_is_laid_at_its_field(key, words, fault):
    (draft := Draft(load("rumour"))).write(key, words)
    with pytest.raises(NotReady) as raised:
        draft.scenario()
    assert list(raised.value.faults) == [key] and raised.value.faults[key].startswith(fault)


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
