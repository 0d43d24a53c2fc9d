"""Runs each cell once. Its result is a file, so a stopped run resumes."""

import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.tables.cells import RESULTS, Cell
from benchmarks.tables.data import split
from benchmarks.tables.methods import METHODS

ONE_THREAD = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"]


def run(cell: Cell) -> None:
    started = time.process_time()
    scores = METHODS[cell.method](split(cell.table, cell.rate, cell.seed))
    partial = cell.path.with_suffix(".partial")
    partial.write_text(json.dumps({name: float(score) for name, score in scores.items()}))
    partial.replace(cell.path)
    print(f"{cell.path.stem}: {time.process_time() - started:.0f} s", file=sys.stderr)


def run_missing(cells: list[Cell], jobs: int) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    os.environ.update(dict.fromkeys(ONE_THREAD, "1"))
    missing = [cell for cell in dict.fromkeys(cells) if not cell.path.exists()]
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(run, missing))
