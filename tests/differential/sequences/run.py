"""Plays seeded sequences of writes on both API servers, and prints where they disagree."""

import argparse
import sys
import tempfile

from tests.differential.comparison import both_servers
from tests.differential.sequences.comparison import Sequences


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=3000, help="how many seeds to play")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--replay", type=int, nargs="+", help="print every write of these seeds")
    parser.add_argument("--wording", action="store_true", help="compare messages and warnings too")
    options = parser.parse_args()
    seeds = options.replay or range(options.first, options.first + options.count)
    wrong = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        both_servers(folder) as servers,
        Sequences(servers, options.wording) as sequences,
    ):
        for seed in seeds:
            story, found = sequences.play(seed)
            if options.replay:
                print(story)
            elif found:
                print(f"seed {seed}: {story.splitlines()[-1]}")
            for line in found[:3]:
                print(f"    {line[:600]}", flush=True)
            wrong += bool(found)
    print(f"Kubernetes' answers: {dict(sorted(sequences.codes.items()))}")
    print(f"{len(seeds) - wrong} of {len(seeds)} sequences agree ({1 - wrong / len(seeds):.2%})")
    return wrong > len(seeds) * 0.005


if __name__ == "__main__":
    sys.exit(main())
