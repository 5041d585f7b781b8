"""What `spreadgate spread` itself costs against an instant endpoint, at one size and at ten times that.

Usage: python -m benchmarks.spread_overhead [--items 500] [--search halving]
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import zlib
from pathlib import Path

from audit.stats.search import SEARCHES
from tests.support.processes import COMMAND
from tests.support.upstream import ScriptedUpstream

BUDGET_AN_ITEM = 8


def measure(url: str, items: int, search: str) -> tuple[int, float, float]:
    """Evaluations, CPU seconds and peak megabytes of the whole command: start-up, cache and run file too."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "data.csv").open("w", newline="") as file:
            rows = (
                (f"Ticket {number}: " + "some words " * 20, "yes" if number % 2 else "no")
                for number in range(items)
            )
            csv.writer(file).writerows([("text", "label"), *rows])
        (folder / "template.txt").write_text("Text: {text}\nAnswer: {label}")
        flags = f"--model instant --base-url {url} --budget {BUDGET_AN_ITEM * items} --search {search}"
        command = [
            *COMMAND,
            *f"spread data.csv --template template.txt {flags} --out run.json --json".split(),
        ]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            evaluations = json.load(process.stdout)["evaluations"]
            usage = os.wait4(process.pid, 0)[2]
    return evaluations, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=500)
    parser.add_argument("--search", action="append", choices=list(SEARCHES))
    arguments = parser.parse_args()
    print("| Search | Items | Evaluations | CPU, s | CPU an evaluation, ms | Peak memory, MB |")
    print("|---|---|---|---|---|---|")
    with ScriptedUpstream(lambda call: "yes" if zlib.crc32(call.raw) % 2 else "no") as upstream:
        for search in arguments.search or ["halving", "thompson"]:
            for items in (arguments.items, 10 * arguments.items):
                evaluations, seconds, megabytes = measure(upstream.url, items, search)
                upstream.calls.clear()
                figures = f"{seconds:.1f} | {1000 * seconds / evaluations:.2f} | {megabytes:.0f}"
                print(f"| {search} | {items:,} | {evaluations:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
