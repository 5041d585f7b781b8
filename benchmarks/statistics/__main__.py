"""Prints the acceptance table. Usage: python -m benchmarks.statistics [--scale 0.1] [--only GROUP]"""

import argparse
import sys

from benchmarks.statistics.table import GROUPS, measure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=list(GROUPS), help="may be repeated")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of each world's runs to make")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| World | Figure | Measured | Target | Met |\n|---|---|---|---|---|")
    missed = 0
    for group in arguments.only or GROUPS:
        for row in measure(group, arguments.seed, arguments.scale):
            print(row.markdown(), flush=True)
            missed += not row.holds()
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
