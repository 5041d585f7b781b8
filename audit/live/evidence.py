"""The counts behind one track of a subject."""

import msgspec

from audit.live.subject import IDLE_SECONDS, Standing, Track
from audit.live.tables import Table
from audit.stats.reading import Reading
from audit.stats.ring import Ring

HISTORY_POINTS = 100


class Point(msgspec.Struct, frozen=True, array_like=True):
    time: float
    observations: int
    lower: float
    estimate: float


class History(msgspec.Struct):
    """A measure's bound over time, thinned as it grows."""

    points: list[Point] = []
    seen: int = 0
    stride: int = 1

    def add(self, reading: Reading, now: float) -> None:
        self.seen += 1
        if self.seen % self.stride == 0:
            self.points.append(Point(now, self.seen, reading.lower, reading.estimate))
        if len(self.points) >= HISTORY_POINTS:
            self.points, self.stride = self.points[1::2], self.stride * 2


class Evidence(msgspec.Struct):
    token: str
    rings: dict[str, Ring] = {}
    histories: dict[str, History] = {}

    def ring(self, measure: str) -> Ring:
        return self.rings.setdefault(measure, Ring())


def evidence_name(subject_id: str, track: Track) -> str:
    return f"{subject_id}/{track}"


def evidence_of(standing: Standing | None, stored: Evidence | None) -> Evidence | None:
    """What is stored, unless the track has started again since."""
    return stored if standing and stored and stored.token == standing.token else None


EVIDENCE = Table("evidence", Evidence, IDLE_SECONDS)
