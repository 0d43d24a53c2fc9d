"""The public tables, their splits, and cells removed at random."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

FOLDER = Path(os.environ.get("RETAINER_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))
AIRLINE_FILES = ["air_data_head_44col.csv", "air_data_incomplete_44col.csv"]
AIRLINE_CATEGORIES = ["GENDER", "WORK_CITY", "WORK_PROVINCE", "WORK_COUNTRY"]
# What was known when the second year began. FFP_TIER is left out: it is the tier at the end.
YEAR_ONE = [
    "FFP_DATE",
    "FIRST_FLIGHT_DATE",
    "AGE",
    "EP_SUM_YR_1",
    "SUM_YR_1",
    "ADD_POINTS_SUM_YR_1",
    "P1Y_Flight_Count",
    "P1Y_BP_SUM",
    "BEGIN_TO_FIRST",
]


@dataclass(frozen=True)
class Rows:
    numbers: np.ndarray  # float32, NaN in gaps
    categories: np.ndarray  # str, "" in gaps
    labels: np.ndarray

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        return {"numbers": self.numbers, "categories": self.categories}

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.numbers[rows], self.categories[rows], self.labels[rows])

    def without(self, rate: float, rng: np.random.Generator) -> "Rows":
        return replace(
            self,
            numbers=np.where(rng.random(self.numbers.shape) < rate, np.nan, self.numbers),
            categories=np.where(rng.random(self.categories.shape) < rate, "", self.categories),
        )


@dataclass(frozen=True)
class Split:
    """Cells are removed from all three parts. Only scoring sees `complete_test`."""

    train: Rows
    validation: Rows
    test: Rows
    complete_test: Rows
    span: np.ndarray  # of each number in the whole table, to put errors on a [0, 1] scale
    rate: float
    seed: int

    @property
    def classes(self) -> int:
        return int(self.train.labels.max()) + 1


def split(table: str, rate: float, seed: int) -> Split:
    """A stratified 90/10 split, with a ninth of the 90 set aside for validation."""
    rows = TABLES[table]()
    everyone = np.arange(len(rows.labels))
    rest, test = train_test_split(everyone, test_size=0.1, stratify=rows.labels, random_state=seed)
    train, validation = train_test_split(
        rest, test_size=1 / 9, stratify=rows.labels[rest], random_state=seed
    )
    gappy = rows.without(rate, np.random.default_rng(seed))
    span = np.nanmax(rows.numbers, axis=0) - np.nanmin(rows.numbers, axis=0)
    parts = [gappy.take(part) for part in (train, validation, test)]
    return Split(*parts, rows.take(test), span, rate, seed)


@cache
def airline() -> Rows:
    """The paper's protocol: every column, those that contain the label among them."""
    members = _members().drop(columns=["MEMBER_NO", "LOAD_TIME"])
    return _rows(members, AIRLINE_CATEGORIES, _flight_ratio_class(members))


@cache
def airline_forecast() -> Rows:
    members = _members().query("P1Y_Flight_Count > 0")  # the others have no ratio to forecast
    known = members[YEAR_ONE + AIRLINE_CATEGORIES]
    return _rows(known, AIRLINE_CATEGORIES, _flight_ratio_class(members))


@cache
def cell2cell() -> Rows:
    table = pd.read_csv(FOLDER / "cell2cell" / "cell2celltrain.csv.zip", na_values=["Unknown"])
    features = table.drop(columns=["CustomerID", "Churn"])
    features[["AgeHH1", "AgeHH2"]] = features[["AgeHH1", "AgeHH2"]].replace(0, np.nan)
    texts = list(features.select_dtypes(exclude="number").columns)
    return _rows(features, texts, (table["Churn"] == "No").to_numpy(int))


# In each table, class 0 is the one that left.
TABLES = {"airline": airline, "airline-forecast": airline_forecast, "cell2cell": cell2cell}


def _members() -> pd.DataFrame:
    files = [pd.read_csv(FOLDER / "airline" / name, na_values=["."]) for name in AIRLINE_FILES]
    # One file ends in a cut-off line; the other repeats a member once for each gap.
    members = pd.concat(files).dropna(subset="Point_NotFlight").drop_duplicates("MEMBER_NO")
    end = pd.to_datetime(members["LOAD_TIME"])
    for name in ["FFP_DATE", "FIRST_FLIGHT_DATE", "LAST_FLIGHT_DATE"]:
        members[name] = (end - pd.to_datetime(members[name], errors="coerce")).dt.days
    return members


def _flight_ratio_class(members: pd.DataFrame) -> np.ndarray:
    """0 is lost, 1 at risk, 2 retained."""
    first, second = members["P1Y_Flight_Count"].to_numpy(), members["L1Y_Flight_Count"].to_numpy()
    return (10 * second >= 5 * first).astype(int) + (10 * second > 9 * first)


def _rows(table: pd.DataFrame, texts: list[str], labels: np.ndarray) -> Rows:
    numbers = table.drop(columns=texts).to_numpy(np.float32)
    return Rows(numbers, table[texts].fillna("").to_numpy(object), labels)
