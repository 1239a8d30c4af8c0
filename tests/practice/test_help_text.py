import pytest

from fastsim.practice.help_text import with_links


@pytest.mark.parametrize(
    ("line", "addresses"),
    [
        ("UK: 0800 1111", ["tel:08001111"]),
        ("Call +44 (0)20 7946 0000 or (202) 555-0142.", ["tel:+442079460000", "tel:2025550142"]),
        ("Canada, Kids Help Phone: 1-800-668-6868", ["tel:18006686868"]),
        ("Text SHOUT to 85258", ["sms:85258"]),
        ("Call or text 988, 24/7", ["tel:988"]),
        ("Ring 116 111 9am to 17:30", ["tel:116111"]),
        ("Go to room 112, or write to help999@school.test. Updated 2025.", []),
    ],
)
def test_only_phone_numbers_become_links_and_no_text_is_lost(line, addresses):
    pieces = list(with_links(line))
    assert [address for _, address in pieces if address] == addresses
    assert "".join(words for words, _ in pieces) == line
