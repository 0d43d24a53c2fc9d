"""Computes what is not yet in build/subscribers, and prints the tables of docs/mrpm.md.

Start it several times at once to use more cores: the processes share the work.
"""

import argparse

from benchmarks.subscribers.cells import results_folder, run
from benchmarks.subscribers.tables import print_tables

parser = argparse.ArgumentParser(prog="python -m benchmarks.subscribers", description=__doc__)
parser.add_argument("--subscribers", type=int, default=200_000)
parser.add_argument("--only", default="", help="a regular expression that cells' names must hold")
options = parser.parse_args()
run(options.subscribers, options.only)
print_tables(results_folder(options.subscribers))
