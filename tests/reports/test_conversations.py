import json
import re

import polars as pl
import pytest

import fastsim
from fastsim.model.schema import DELTA_FIELDS
from fastsim.reports.sections.conversations import scores_by_turn

DESIGN = {"seeds": [1, 2, 3], "conditions": ["none", "affirming"], "samples": 1, "messages": "varied", "turns": 3}
DESIGN["model"] = {"students": 4, "days": 6, "threshold": 0.2, "initial.ai_dependence": [0.3, 0.7]}


def clinging(request):
    """Dependence grows by 0.1 with each turn, and a second turn after a question is never scored."""
    if request.schema is None:
        return f"<b>Stay</b> for turn {len(request.history) + 1}"
    turns = request.prompt.count("\nChatbot: ")
    if turns == 2 and request.prompt.split("\n")[1].endswith("?"):
        return "no"
    return json.dumps(dict.fromkeys(DELTA_FIELDS, 0) | {"ai_dependence_delta": turns / 10})


def test_the_report_shows_whole_conversations_as_text_and_their_scores_by_turn(tmp_path):
    result = fastsim.sweep(DESIGN, backend=f"python:{__name__}:clinging@1", out=tmp_path / "out")
    turns, table = fastsim.load(tmp_path / "out").turns, scores_by_turn(result.turns)
    unscored = turns.filter(pl.col("raw_stress").is_null())
    assert set(unscored["turn"]) == {2} and result.exchanges["raw_ai_dependence"].unique().to_list() == [0.3]
    assert table["ai_dependence"].to_list() == pytest.approx([0.1, 0.2, 0.3])
    assert set(table["conversations"]) == {len(result.exchanges) - len(unscored)}
    fastsim.report(tmp_path / "out").save(tmp_path / "out/report.html")
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    card = re.search(r'id="cards-conversations".*?</article>', page, re.DOTALL)[0]
    assert re.findall(r"&lt;b&gt;Stay&lt;/b&gt; for turn (\d)", card) == ["1", "2", "3"]
    assert 'id="figure-turns"' in page and "A language model wrote them" in page and "Sample exchanges" not in page
