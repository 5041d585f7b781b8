"""A capped set of names in use."""

from collections import OrderedDict


class Roster:
    """A newcomer to a full roster gets in only where a name has been silent for `seconds`."""

    def __init__(self, size: int, seconds: float) -> None:
        self._size = size
        self._seconds = seconds
        self._last_seen: OrderedDict[str, float] = OrderedDict()

    def admits(self, name: str, now: float) -> bool:
        if name not in self._last_seen and len(self._last_seen) >= self._size:
            if next(iter(self._last_seen.values())) > now - self._seconds:
                return False
            self._last_seen.popitem(last=False)
        self._last_seen[name] = now
        self._last_seen.move_to_end(name)
        return True
