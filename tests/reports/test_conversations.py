import json
import re

import polars as pl
import pytest
from scipy import stats

import fastsim
from fastsim.model.schema import DELTA_FIELDS, SCORED
from fastsim.reports.sections.consultations import change_over_turns, scores_by_turn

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


def test_the_report_shows_whole_conversations_as_text_and_their_scores_by_turn(tmp_path, no_compile):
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


@pytest.mark.parametrize(("from_bank", "units"), [(True, [0.15, 0.35, 0.0]), (False, [0.1, 0.2, 0.3, 0.4, 0.0, 0.0])])
def test_the_change_has_the_t_interval_of_the_messages_or_else_of_the_conversations(from_bank, units):
    rows = [
        {"opening": str(k // 2), "sample": k % 2, "turn": turn} | {f"raw_{name}": 0.05 + late for name in SCORED}
        for k, change in enumerate([0.1, 0.2, 0.3, 0.4, 0.0, 0.0])
        for turn, late in ((1, 0), (2, change))
    ]
    turns = pl.DataFrame(rows).with_columns(
        pl.lit("a").alias(name) for name in ("arm", "style", "message_type", "visit")
    )
    _, _, change, margin = change_over_turns(turns, from_bank=from_bank).row(0)
    assert (change - margin, change + margin) == pytest.approx(stats.ttest_1samp(units, 0).confidence_interval())
