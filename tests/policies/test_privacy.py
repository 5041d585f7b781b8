import pytest

from policies.privacy import BLANK, redact


@pytest.mark.parametrize(
    "detail",
    [
        "ana.o'neil+x@mail.example.org",
        "sk-proj-abcdEFGHijkl",
        "AKIAABCDEFGHIJKLMNOP",
        "eyJhbGciOi.eyJzdWIiOiIx.c2lnbmF0dXJl",
        "9f86d081884c7d659a2feaa0c55ad015",
        "4111 1111 1111 1111",
        "+1 (415) 555-0132",
        "078-05-1120",
        "٠١٢٣٤٥٦٧٨٩",
        "DE89 3704 0044 0532 0130 00",
        "192.0.2.7",
        "2001:db8::8a2e:370:7334",
        "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_details_with_a_shape_are_blanked(detail):
    assert redact(f"It is {detail}, thanks") == f"It is {BLANK}, thanks"


@pytest.mark.parametrize(
    "text",
    ["Password: X now", '{"api_key": X }', "Authorization: Bearer X", "see https://X@host/a"],
)
def test_secrets_are_known_by_their_place(text):
    assert redact(text.replace("X", "hunter2hunter")) == text.replace("X", BLANK)


@pytest.mark.parametrize(
    "text",
    ["", "Ticket: late\n  Label:  ", "On 2026-03-04 12:30:45, 3 cost $1,250.50", "Basic arithmetic, v1.2.3"],
)
def test_other_text_keeps_every_character(text):
    assert redact(text) == text


def test_extra_patterns_overlap_the_built_in_ones_safely():
    assert redact("Ana Lee ana@x.org ORD-7", [r"Lee ana", r"ORD-\d", "z*"]) == f"Ana {BLANK} {BLANK}"


@pytest.mark.timeout(60)
@pytest.mark.parametrize("unit", ["a", "a.", "a@", "1 a", "a:", "://", "-----BEGIN ", "a-", 'token:"'])
def test_long_repeats_do_not_stall(unit):
    assert redact(unit * (200_000 // len(unit)) + " end").endswith(" end")
