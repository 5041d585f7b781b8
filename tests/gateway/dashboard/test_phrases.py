import pytest

from gateway.dashboard import phrases


@pytest.mark.parametrize(
    ("number", "words"), [(0, "0"), (9999, "9,999"), (12_345, "12.3k"), (999_999, "1M"), (5 * 10**12, "5T")]
)
def test_large_numbers_are_short(number, words):
    assert phrases.compact(number) == words


@pytest.mark.parametrize(
    ("seconds", "words"), [(-5, "just now"), (59, "just now"), (60, "1 minute ago"), (200_000, "2 days ago")]
)
def test_ages(seconds, words):
    assert phrases.ago(1000, 1000 + seconds) == words


def test_rounding_hides_no_harm():
    assert [phrases.percent(share) for share in (0, 0.004, 0.5)] == ["0%", "<1%", "50%"]
