"""A file's column of subscriber ids."""

from collections.abc import Sequence

import polars as pl

from retainer.files.batch import TOTAL, cell_text, run_starts, tidied
from retainer.files.fields import ID
from retainer.files.normalize import Problem
from retainer.schemas.ids import PLAIN_ID, ROUNDED, BadIdError, canonical_id

REPEATED_HEADER, ROW_OF_TOTALS = "repeats the header", "marks a row of totals"

_LARGEST_EXACT = {pl.Float32: 2**24, pl.Float64: 10**15}


def read_ids(
    cells: pl.Series, header: str | None, null_values: Sequence[str], country: str | None
) -> tuple[pl.Series, list[Problem]]:
    """Looks at each run of one id once: files are often ordered by subscriber.

    `header` is None for messages, among which there are no headers or rows of totals.
    """
    starts = run_starts(cells)
    runs = cells.filter(starts)
    texts = tidied(cell_text(runs), null_values)
    ids, refusals = _canonical(texts, country)
    problems = [Problem(ID, "is missing", texts.is_null())]
    if header is not None:
        problems.append(Problem(ID, REPEATED_HEADER, texts == header))
        problems.append(Problem(ID, ROW_OF_TOTALS, texts.str.contains(TOTAL)))
    problems += [Problem(ID, why, texts.is_in(refused)) for why, refused in refusals.items()]
    if largest := _LARGEST_EXACT.get(type(cells.dtype)):  # type: ignore[arg-type]
        problems.append(Problem(ID, ROUNDED, runs.abs() >= largest))
    problems = [problem for problem in problems if problem.rows.any()]
    if not problems and ids.equals(cell_text(runs)):
        return cell_text(cells), []
    run = starts.cum_sum() - 1
    return ids.gather(run), [
        problem._replace(rows=problem.rows.gather(run)) for problem in problems
    ]


def _canonical(texts: pl.Series, country: str | None) -> tuple[pl.Series, dict[str, list[str]]]:
    """Also the ids that are refused, by the reason."""
    doubtful = texts if country else texts.filter(~texts.str.contains(f"^{PLAIN_ID}$"))
    respelt: dict[str, str] = {}
    refusals: dict[str, list[str]] = {}
    for text in doubtful.drop_nulls().unique().to_list():
        try:
            if (canonical := canonical_id(text, country)) != text:
                respelt[text] = canonical
        except BadIdError as error:
            refusals.setdefault(str(error), []).append(text)
    return texts.replace(respelt) if respelt else texts, refusals
