"""Text from tokens as they come: whole characters only, and never a part of a stop string."""

from collections.abc import Callable, Sequence

from audit.models.local.vocabulary import BROKEN

# A character has at most four bytes, so a longer run of broken tokens will not mend.
LONGEST_BROKEN_RUN = 8


class Detokenizer:
    """Decodes each token after the text before it, as a token's spelling can depend on its neighbour."""

    def __init__(self, decode: Callable[[Sequence[int]], str], before: Sequence[int] = ()) -> None:
        self._decode = decode
        tails = (list(before[-length:]) for length in range(1, LONGEST_BROKEN_RUN))
        self._before = next((tail for tail in tails if BROKEN not in decode(tail)), [])
        self._waiting: list[int] = []

    def push(self, token: int, *, last: bool = False) -> str:
        """The text that this token completes, which is empty in the middle of a character."""
        self._waiting.append(token)
        text = self.rest()
        if text.endswith(BROKEN) and not last and len(self._waiting) < LONGEST_BROKEN_RUN:
            return ""
        if text:
            self._before = self._waiting
        self._waiting = []
        return text

    def rest(self) -> str:
        return self._decode(self._before + self._waiting)[len(self._decode(self._before)) :]


class StopFilter:
    """Holds text back for as long as it could be the start of a stop string."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.stopped = False

    def push(self, text: str, *, last: bool = False) -> str:
        held = self._held + text
        if found := [index for stop in self._stops if (index := held.find(stop)) >= 0]:
            self.stopped = True
            return held[: min(found)]
        starts = (i for i in range(len(held)) if any(stop.startswith(held[i:]) for stop in self._stops))
        safe = len(held) if last else next(starts, len(held))
        self._held = held[safe:]
        return held[:safe]
