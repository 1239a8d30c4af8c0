import tomllib

import pytest

from fastsim.errors import InputError
from fastsim.files.toml import parse_value, read_toml


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return read_toml(tmp_path / "study.toml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_a_windows_editor_reads_as_a_clean_one(read, encoding):
    assert read("# für\r\n[model]\r\ndays = 5\r\n", encoding) == {"model": {"days": 5}}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a = −0.5", -0.5),
        ("a = [–1, 1e−3]", [-1, 0.001]),
        ("a\xa0=\u3000５", 5),
        ("a = FALSE # off", False),
        ("a = [True, { True = True }]", [True, {"True": True}]),
        ("a = [.5, -.25]", [0.5, -0.25]),
        ("```toml\na = 1\n```\n", 1),
    ],
)
def test_harmless_slips_are_mended(read, text, value):
    assert read(text) == {"a": value}


@pytest.mark.parametrize(
    "text",
    [
        'a = "−1 True, “x” [0,3, 0,5] # =.5"',
        "a = '''\nx = −1 ' TRUE\n'''' # it's \"",
        'a = """\\\n  "True", \\""" −\n"""',
        "a = 'C:\\new\\table.csv'",
        'a = "C:\\\\new\\\\table.csv"',
        'a = "Step one.\\nStep two."',
        "a = [0,0]\nb = [1,2,3]\nc = [\n  1,\n  2,\n]",
        'a = "' + "[" * 100 + '"',
    ],
)
def test_valid_toml_is_left_alone(read, text):
    assert read(text) == tomllib.loads(text)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a = 0,5", "decimal comma"),
        ("a = [0,3, 0,5]", "decimal comma"),
        ("a = [0,3; 0,5]", "decimal comma"),
        ("a = [0, 0,03]", "decimal comma"),
        ("a = 10,000", "without separators"),
        ("a = “none”", "curly quotes"),
        ("My first study", "title"),
        ('a = "C:\\Users\\me"', "backslash"),
        ('a = "table:data\\new.csv"', "backslash"),
        ("a: 5", "no colon"),
        ("a = none", "needs quotes"),
        ("a = yes", "true or false"),
        ("a = 50%", "fraction"),
        ("a =", "value is missing"),
        ("a = 007", "leading zeros"),
        ("peer effects = true", "no spaces"),
        ('a = "none', "quote is not closed"),
        ("a = 'none", "quote is not closed"),
        ("a = [1 2]", "comma or a closing bracket"),
        ("first = 2", "set twice"),
        ("// note", "starts with #"),
        ("a = " + "[" * 5000, "nested deeper than 32"),
        ("a." * 5000 + "a = 1", "nested deeper than 32"),
        ("a = " + "9" * 5000, "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_other_slips_are_named_with_their_line(read, line, cause):
    with pytest.raises(InputError, match=rf"study\.toml, line 2: .*{cause}"):
        read(f"first = 1\n{line}\nlast = 3\n")


@pytest.mark.parametrize(("text", "cause"), [(" \n", "empty"), ('{"a": 1}', "JSON")])
def test_a_file_that_is_no_toml_at_all_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(("text", "value"), [("[0,0]", [0, 0]), (" −.5", -0.5), ("False", False), ('"x"', "x")])
def test_a_value_on_the_command_line_is_toml(text, value):
    assert parse_value(text, source="--set a") == value


@pytest.mark.parametrize(("text", "cause"), [("0,5", "decimal comma"), ("", "missing"), ("1\nb = 2", "one value")])
def test_a_bad_value_names_its_flag(text, cause):
    with pytest.raises(InputError, match=f"--set a: cannot read .*{cause}"):
        parse_value(text, source="--set a")
