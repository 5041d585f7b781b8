"""Prometheus's text format. The client library takes 13 µs a series, most of a large scrape's time."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from audit.metric_names import PREFIX, Labels

Series = tuple[str, Labels, float]
# By name: the labels' names, and the help text.
Families = Mapping[str, tuple[Sequence[str], str]]


def exposition(gauges: Families, counters: Families, series: Iterable[Series]) -> bytes:
    lines: dict[str, list[str]] = {}
    patterns: dict[str, str] = {}
    for kind, suffix, families in (("gauge", "", gauges), ("counter", "_total", counters)):
        for name, (keys, text) in families.items():
            full_name = PREFIX + name + suffix
            lines[name] = [f"# HELP {full_name} {text}\n# TYPE {full_name} {kind}\n"]
            pairs = ",".join(f'{key}="{{{keys.index(key)}}}"' for key in sorted(keys))
            patterns[name] = full_name + ("{{" + pairs + "}}" if keys else "") + " {value}\n"
    escape = cache(_escape)
    for name, labels, value in series:
        lines[name].append(patterns[name].format(*map(escape, labels), value=float(value)))
    return "".join(line for family in lines.values() for line in family).encode()


def _escape(label: str) -> str:
    return label.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
