from hypothesis import given
from hypothesis import strategies as st

from audit.models.local.text_stream import Detokenizer, StopFilter


def decode_bytes(tokens):
    """One byte a token. As SentencePiece does, it drops the space that opens a text."""
    return bytes(tokens).decode(errors="replace").removeprefix(" ")


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\ufffd"), min_size=1).filter(str.strip),
    st.text(),
)
def test_pieces_join_to_the_text_with_no_broken_character(prompt, text):
    detokenizer = Detokenizer(decode_bytes, list(prompt.encode()))
    text = " " + text.replace("\ufffd", "")
    assert "".join(detokenizer.push(byte) for byte in text.encode()) == text


def test_a_cut_character_is_let_out_at_the_end():
    detokenizer = Detokenizer(decode_bytes)
    assert [detokenizer.push(0xE6), detokenizer.push(0x98, last=True)] == ["", "\ufffd"]


@given(st.lists(st.text("ab", max_size=3), min_size=1), st.text("ab", min_size=1, max_size=4))
def test_no_part_of_a_stop_string_gets_out(pieces, stop):
    stops, output = StopFilter(["", stop]), ""
    for index, piece in enumerate(pieces, 1):
        output += stops.push(piece, last=index == len(pieces))
        if stops.stopped:
            break
    assert (output, stops.stopped) == ("".join(pieces).partition(stop)[0], stop in "".join(pieces))


def test_text_is_held_only_while_it_could_start_a_stop_string():
    stops = StopFilter(["END", "\n\n"])
    assert [stops.push(piece) for piece in ("the E", "N", "T", "x\n\nEND")] == ["the ", "", "ENT", "x"]
