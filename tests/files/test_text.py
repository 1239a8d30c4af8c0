import codecs

import pytest

from fastsim.errors import InputError, printable, quoted
from fastsim.files.text import read_text

JAPANESE = "友だちとけんかしました。\nどうしよう\n"
WESTERN = "Müller’s café: “ça va”, 5 €\n"


def roster(names):
    return "student,stress\n" + "".join(f"{name},0.5\n" for name in names.split())


@pytest.fixture
def read(tmp_path):
    def read(data, limit=10_000):
        (tmp_path / "note.txt").write_bytes(data)
        return read_text(tmp_path / "note.txt", limit=limit)

    return read


@pytest.mark.parametrize("text", [JAPANESE, WESTERN, "plain", "つらい気持ちを聞いてください\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_form_of_unicode_reads_alike_and_without_a_warning(read, caplog, text, encoding):
    assert read(text.encode(encoding)) == text
    assert not caplog.messages


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (JAPANESE, "cp932"),
        (JAPANESE, "iso2022_jp"),
        ("name\n田中\n", "cp932"),
        ("name\n山本\n", "cp932"),
        ("あなたはカウンセラーです。", "cp932"),
        ("message,reply\nLINEで既読無視された,休もう\n", "cp932"),
        (roster("鈴木 渡辺 林 齋藤 大翔"), "cp932"),
        (roster("髙橋 山﨑 伊藤 渡辺 中村"), "cp932"),  # the first two are Windows's additions to Shift-JIS
        (roster("小林 加藤 さくら ハナコ ﾀﾅｶ"), "cp932"),
        (roster("ｽｽﾞｷ 生徒A A組1番 ①太郎 林"), "cp932"),
        *((roster(f"{name} Ben"), "cp1252") for name in ("Élodie", "Zoë", "Åsa", "Inês", "João", "Ève", "O’Brien")),
        ("message,reply\nI’m tired,We fought…\nÇa va mal,“Why me?”\n", "cp1252"),
        (WESTERN, "cp1252"),
        ("don’t", "cp1252"),  # these three are valid Shift-JIS too
        ("Müller", "cp1252"),
        ("Élan", "cp1252"),
        (roster("Léa Chloé Hélène François Noël Inès Jérôme"), "cp1252"),
        (roster("Niccolò Nicolò Giosuè Luca"), "cp1252"),
        (roster("Γιώργος Μαρία Νίκος"), "cp1253"),
        (roster("陳怡君 林志豪 張雅婷 王俊傑"), "cp950"),
        (roster("Анна Пётр Олег Мария"), "cp1251"),
        (roster("Łukasz Małgorzata Żaneta Paweł"), "cp1250"),
        (roster("Jiří Eliška Ondřej Šárka"), "cp1250"),
        (roster("Barış Yağmur Şule İbrahim Ömer Zeynep"), "cp1254"),
        (roster("王伟 李娜 张敏 刘洋"), "gbk"),
        (roster("김민준 이서연 박지호 최수아"), "cp949"),
    ],
)
def test_regional_encodings_are_told_apart(read, caplog, text, encoding):
    assert read(text.encode(encoding)) == text
    assert not caplog.messages


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Barış Oğuz Yiğit Gül Can Elif Emre", "cp1254"),
        ("Ayşe Emre Yiğit", "cp1254"),
        ("Martín Sofía Andrés Núñez", "cp1252"),
        ("José María Sofía Andrés Muñoz Lucía Álvaro", "cp1252"),
        ("田中 Ben", "cp932"),
    ],
)
def test_names_that_fit_two_encodings_are_refused(read, names, encoding):
    with pytest.raises(InputError, match="fits several encodings"):
        read(roster(names).encode(encoding))


def test_text_that_fits_no_known_encoding_is_refused(read):
    with pytest.raises(InputError, match=r"unknown encoding\. Save it as UTF-8"):
        read(roster("さくら はると ひなた あおい").encode("cp932"))


@pytest.mark.parametrize(
    "text",
    ["0N0W0", "h0i0j0k0", "00", "0À\x1f", "Pay £5", "It’s 20°C", roster("①太郎 Ben"), "# coding: cp1252\né", ""],
)
def test_utf8_that_could_be_something_else_stays_utf8(read, text):
    assert read(text.encode()) == text


def test_utf8_is_recognised_from_the_end_of_a_long_file(read):
    text = "I am tired,Rest\n" * 100_000 + "é"
    assert read(text.encode(), limit=10**7) == text


def test_every_line_ending_becomes_a_newline(read):
    assert read(b"a\r\nb\rc\n\x1a") == "a\nb\nc\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04\x14\x00", "binary"),
        (b"{\\rtf1\\ansi Be kind.}", "rich text"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "binary"),
        (bytes(64), "binary"),
        (b"student,stress\nAna\0,0.2\nBen,0.25\n", "NUL"),
        (b"student,stress\n\x1b[32mAna\x1b[0m,0.2\n", "colour codes"),
        (codecs.BOM_UTF16_LE + b"a\x00b", "cut short"),
        (JAPANESE.encode()[:-2], "cut short"),
        ("café crème ".encode() + b"\xe9", "damaged"),
        (b"x" * 10_001, "limit of 10,000 bytes"),
    ],
)
def test_what_is_not_text_is_named(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.txt: no such file"):
        read_text(tmp_path / "absent.txt", limit=10)
    with pytest.raises(InputError, match="is a folder"):
        read_text(tmp_path, limit=10)


def test_control_characters_are_spelt_out():
    assert printable("a\x1b[2J\r\x9b\u202eb\ud800\n\t友") == "a\\x1b[2J\\r\\x9b\\u202eb\\ud800\n\t友"


def test_a_quotation_is_one_short_line():
    assert quoted("a\n" + "b" * 100) == '"a\\n' + "b" * 55 + '..."'
