"""Compares both API servers on every mutation of the samples, and prints where they disagree."""

import argparse
import random
import sys
import tempfile

from tests.differential.comparison import SAMPLES, Comparison, both_servers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="parts of the sample files' paths; all if none")
    parser.add_argument("--only", default="", help="try only the mutations whose text has this")
    parser.add_argument("--share", type=float, default=1, help="try this share of the mutations")
    parser.add_argument("--wording", action="store_true", help="compare messages and warnings too")
    parser.add_argument("--show", type=int, default=40, help="disagreements to print for each file")
    options = parser.parse_args()
    draw = random.Random(0).random

    def choose(mutations):
        return [m for m in mutations if options.only in str(m) and draw() < options.share]

    files = [p for p in SAMPLES if any(part in str(p) for part in options.files or [""])]
    total = wrong = 0
    with tempfile.TemporaryDirectory() as folder, both_servers(folder) as servers:
        for path in files:
            outcomes = list(Comparison(servers, choose, options.wording).of_file(path))
            failed = [outcome for outcome in outcomes if outcome.differences]
            print(f"{path.parent.name}/{path.name}: {len(failed)} of {len(outcomes)} disagree")
            for case, found in failed[: options.show]:
                print(f"  {case}", *(f"      {line[:600]}" for line in found[:3]), sep="\n")
            total, wrong = total + len(outcomes), wrong + len(failed)
    print(f"{total - wrong} of {total} answers agree ({1 - wrong / max(total, 1):.2%})")
    return wrong > total / 100


if __name__ == "__main__":
    sys.exit(main())
