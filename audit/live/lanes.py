"""How many observations of one track run at once, and where those wait that cannot be paid for yet."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

WAITING_BYTES = 64 * 1024 * 1024
# A small sample is counted as this much, which bounds their number too.
LEAST_BYTES = 64 * 1024


class Lanes:
    def __init__(self, width: int) -> None:
        self._width = width
        self._running: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._lines: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._bytes: Counter[str] = Counter()
        # These do not use up the worker's concurrency, so one starved template holds up no other.
        self.waiting = 0

    def running(self, lane: str) -> asyncio.Semaphore:
        return self._running.setdefault(lane, asyncio.Semaphore(self._width))

    def has_room(self, lane: str, size: int) -> bool:
        """No lane may fill more than half of the room that the others leave."""
        return 2 * self._bytes[lane] + size <= WAITING_BYTES - (self._bytes.total() - self._bytes[lane])

    @asynccontextmanager
    async def first_in_line(self, lane: str, size: int) -> AsyncIterator[None]:
        """Only the first in a line asks the budget again."""
        weight = Counter({lane: max(size, LEAST_BYTES)})
        self._bytes += weight
        self.waiting += 1
        try:
            async with self._lines.setdefault(lane, asyncio.Lock()):
                yield
        finally:
            self._bytes -= weight
            self.waiting -= 1
