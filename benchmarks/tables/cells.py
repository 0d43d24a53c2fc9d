"""One method on one split, and the file that holds its result."""

import json
from pathlib import Path
from typing import NamedTuple

RESULTS = Path(__file__).parents[2] / "build" / "tables"
LAMBDAS = [step / 10 for step in range(1, 10)]


class Cell(NamedTuple):
    table: str
    method: str
    rate: float
    seed: int

    @property
    def path(self) -> Path:
        return RESULTS / f"{self.table}_{self.method}_{self.rate}_{self.seed}.json"

    def scores(self) -> dict[str, float]:
        return json.loads(self.path.read_text())
