"""Compare two runs by their ratios to the peer, which unlike times carry across machines."""

import argparse
import json
import sys
from pathlib import Path


def jobs(path):
    """A run's jobs by name, each with the file and function that it belongs to."""
    benchmarks = json.loads(Path(path).read_text())["benchmarks"]
    return {
        b["extra_info"]["job"]: b["extra_info"] | {"test": b["fullname"]}
        for b in benchmarks
        if b["extra_info"]
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--slack", type=float, default=0.2, help="the share that a ratio may lose")
    options = parser.parse_args(arguments)
    old, new = (
        {n: j for n, j in jobs(p).items() if j["ratio"]} for p in (options.old, options.new)
    )
    shared = [
        name
        for name in new
        if name in old and old[name]["peers"].keys() == new[name]["peers"].keys()
    ]
    worse = [
        name for name in shared if new[name]["ratio"] < (1 - options.slack) * old[name]["ratio"]
    ]
    for name in shared:
        mark = "  REGRESSION" if name in worse else ""
        print(f"{old[name]['ratio']:8.2f} {new[name]['ratio']:8.2f}  {name}{mark}")
    print(f"{len(worse)} regressions in {len(shared)} jobs; {len(old) - len(shared)} not compared")
    return 1 if worse or not shared else 0


if __name__ == "__main__":
    sys.exit(main())
