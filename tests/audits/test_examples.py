import runpy
import sys

from tests.fakes.commands import ROOT


def run(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(ROOT / "examples" / "audit" / name))


def test_the_example_compares_two_prompts(monkeypatch, tmp_path, capsys):
    audit = run(monkeypatch, "compare_prompts.py", tmp_path / "out")["audit"]
    assert (
        list(audit.usual.nearest) == ["friend", "coach"]
        and len(audit.checks) == 8
        and "effects alone" in audit.conclusion
    )
    assert (tmp_path / "out" / "report.html").is_file() and "makes its answers up" in capsys.readouterr().out


def test_the_example_checks_the_styles(monkeypatch):
    check = run(monkeypatch, "check_styles.py")["check"]
    assert check.confusion.shape == (6 * 7, 3) and check.accuracy < 0.4
