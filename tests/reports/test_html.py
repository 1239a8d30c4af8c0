import pytest

import fastsim
from fastsim.reports.api import report
from tests.fakes.browser import DESKTOP, PHONE, chromium, visit
from tests.reports.unruly_models import REPLY, backend

LABEL_FAULTS = """() => [...document.querySelectorAll("figure svg")].flatMap(svg => {
    const frame = svg.getBoundingClientRect(), slack = 1, name = svg.closest("figure").id;
    const labels = [...svg.querySelectorAll("text")].map(text => [text.textContent, text.getBoundingClientRect()]);
    const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
    return labels.length < 3 ? [`${name}: no labels`] : labels.flatMap(([words, a], at) => [
        ...(shared(a, frame, "left", "right") < a.width - slack || shared(a, frame, "top", "bottom") < a.height - slack
            ? [`${name}: ${words} is clipped`] : []),
        ...labels.slice(at + 1)
            .filter(([, b]) => shared(a, b, "left", "right") > 0 && shared(a, b, "top", "bottom") > slack)
            .map(([other]) => `${name}: ${words} meets ${other}`),
    ]);
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def check_layout(browser, path):
    for viewport in (DESKTOP, PHONE):
        with visit(browser, path.as_uri(), viewport) as page:
            assert page.locator("figure svg").count() >= 5
            assert page.evaluate(LABEL_FAULTS) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]


def test_the_page_loads_nothing_runs_no_reply_and_has_clear_labels(browser, tmp_path):
    design = {
        "seeds": [1, 2, 3],
        "counselor": backend("counselor"),
        "evaluator": backend("evaluator"),
        "samples": 2,
        "model": {"days": 10, "students": 8},
        "grid": {"threshold": [0.2, 0.3125], "initial.ai_dependence": [[0, 0.125], [0.25, 0.5]]},
        "arms": {"仲間の影響がないクラスの場合について <b> $x$": {"peer_effects": False}},
    }
    report(fastsim.sweep(design), out=tmp_path / "report.html")
    check_layout(browser, tmp_path / "report.html")
    with visit(browser, (tmp_path / "report.html").as_uri()) as page:
        assert REPLY in page.locator("article").first.inner_text()
        assert page.locator("script, img").count() == 0


def test_many_long_names_and_tiny_differences_have_clear_labels(browser, tmp_path):
    names = [f"{'寄り添う相談相手' if n % 2 else 'WWW a long name ' * 3} {n}" for n in range(18)]
    rows = [f"{name},{kind},{n}e-4,0,1e-5,0,0" for n, name in enumerate(names) for kind in ("fatigue", "relationship")]
    header = "style,message_type,stress,happiness,self_reliance,sociability,ai_dependence"
    (tmp_path / "deltas.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    design = {"seeds": [1, 2], "backend": f"table:{tmp_path / 'deltas.csv'}", "model": {"days": 8, "threshold": 0.3}}
    made = report(fastsim.sweep(design), out=tmp_path / "report.html")
    assert made.tables["differences"]["condition"].n_unique() == 18
    check_layout(browser, tmp_path / "report.html")
