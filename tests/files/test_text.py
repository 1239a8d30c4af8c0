import codecs

import pytest

from fastsim.errors import InputError, printable, quoted
from fastsim.files.text import read_text

JAPANESE = "友だちとけんかしました。\nどうしよう\n"
WESTERN = "Müller’s café: “ça va”, 5 €\n"


@pytest.fixture
def read(tmp_path):
    def read(data, limit=10_000):
        (tmp_path / "note.txt").write_bytes(data)
        return read_text(tmp_path / "note.txt", limit=limit)

    return read


@pytest.mark.parametrize("text", [JAPANESE, WESTERN, "plain", "つらい気持ちを聞いてください"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_form_of_unicode_reads_alike(read, text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (JAPANESE, "cp932"),
        (JAPANESE, "iso2022_jp"),
        ("name\n田中\n", "cp932"),
        ("name\n山本\n", "cp932"),
        (WESTERN, "cp1252"),
        ("don’t", "cp1252"),  # these three are valid Shift-JIS too
        ("Müller", "cp1252"),
        ("Élan", "cp1252"),
    ],
)
def test_legacy_encodings_are_told_apart(read, text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "data",
    [
        "Привет, как дела".encode("cp1251"),
        JAPANESE.encode("euc_jp"),
        "我和朋友吵架了".encode("gbk"),
        "친구와 싸웠어요".encode("cp949"),
        "Müller, café".encode("mac_roman"),
        "That’s hard, let’s talk.".encode("mac_roman"),
        "She said “no.” So I left".encode("mac_roman"),
        JAPANESE.encode()[:-2],
        "café crème ".encode() + b"\xe9",
    ],
)
def test_other_encodings_are_refused_and_not_garbled(read, data):
    with pytest.raises(InputError, match=r"note.txt, line \d: .*Save it as UTF-8"):
        read(data)


@pytest.mark.parametrize("text", ["0N0W0", "h0i0j0k0", "a0b0c0", "00", "\x1b[31mred", "0À\x1f"])
def test_utf8_that_could_be_utf16_stays_utf8(read, text):
    assert read(text.encode()) == text


def test_every_line_ending_becomes_a_newline(read):
    assert read(b"a\r\nb\rc\n\x1a") == "a\nb\nc\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\x03\x04\x14\x00", "xlsx"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "binary"),
        (bytes(64), "binary"),
        (codecs.BOM_UTF16_LE + b"a\x00b", "cut short"),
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
