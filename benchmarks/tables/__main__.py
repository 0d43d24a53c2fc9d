"""python -m benchmarks.tables {goals,paper}: runs what is not yet cached, and prints Markdown."""

import argparse
import os
import sys

from benchmarks.tables.data import FOLDER
from benchmarks.tables.report import EXPERIMENTS, measured, needed_cells
from benchmarks.tables.runner import run_missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--repeats", type=int, default=5, help="splits, two or more")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    options = parser.parse_args()
    if not FOLDER.is_dir():
        sys.exit(f"The public data sets are not in {FOLDER}; set RETAINER_TEST_DATA")
    experiment = EXPERIMENTS[options.experiment]
    run_missing(needed_cells(experiment, options.repeats), options.jobs)
    print(*experiment(measured(options.repeats)), sep="\n")


if __name__ == "__main__":
    main()
