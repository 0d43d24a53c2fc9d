"""A fitted table model, and the file that it is kept in."""

import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

import msgspec
import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logsumexp, softmax

from retainer.schemas.contract import Tensors
from retainer.training.mlt_dae.columns import Columns
from retainer.training.mlt_dae.core import MltDae
from retainer.training.mlt_dae.fitting import run_core
from retainer.training.mlt_dae.presets import Shape
from retainer.training.network import Network
from retainer.training.table.layout import Layout, TableError

# Raise this when the header, or the meaning or order of the weights, changes.
FORMAT = 1


class _Versioned(Struct, kw_only=True):
    format: int = FORMAT


class Header(_Versioned):
    names: list[str]  # every column that training was given, in order
    layout: Layout
    classes: list[bool | int | float | str]
    positive: int
    calibration: list[tuple[float, float]]  # per class: slope and intercept on its log-odds
    columns: Columns
    shape: Shape
    id_column: str | None = None


class TableModel:
    def __init__(self, header: Header, core: MltDae) -> None:
        self.header = header
        self.network = Network(core, header.columns.vocabularies)

    def predict(self, frame: pl.DataFrame) -> tuple[NDArray[np.float64], pl.DataFrame]:
        """Each class's probability, and what goes into the table's gaps."""
        if frame.is_empty():
            raise TableError("The table has no rows.")
        inputs = self.header.layout.tensors(frame)
        outputs = self.outputs(inputs)
        fills = self.header.layout.fills(inputs, outputs, self.header.columns.words)
        return self.calibrated(outputs["class_logits"]), fills

    def outputs(self, inputs: Tensors) -> Tensors:
        return run_core(self.network.core, self.network.encode(inputs))

    def calibrated(self, class_logits: NDArray[np.float32]) -> NDArray[np.float64]:
        """The positive class has the probability that is served. The others share the rest."""
        slopes, intercepts = np.array(self.header.calibration).T
        odds, positive = slopes * log_odds(class_logits) + intercepts, self.header.positive
        others = softmax(log_expit(np.delete(odds, positive, axis=1)), axis=1)
        rest = others * expit(-odds[:, positive, None])
        return np.asarray(np.insert(rest, positive, expit(odds[:, positive]), axis=1))

    def to_bytes(self) -> bytes:
        """A NumPy .npz: the header as JSON, and the weights. It holds no code."""
        file, header = io.BytesIO(), np.frombuffer(msgspec.json.encode(self.header), np.uint8)
        np.savez_compressed(file, *self.network.core.get_weights(), header=header)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes, name: str = "This") -> Self:
        try:
            arrays = np.lib.npyio.NpzFile(io.BytesIO(saved), allow_pickle=False)
            text = arrays["header"].tobytes()
            if (version := msgspec.json.decode(text, type=_Versioned).format) == FORMAT:
                header = msgspec.json.decode(text, type=Header)
                core = MltDae(header.columns, header.shape, len(header.classes), header.positive)
                core.set_weights([arrays[f"arr_{at}"] for at in range(len(arrays) - 1)])
                return cls(header, core)
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, msgspec.DecodeError) as error:
            raise TableError(f"{name} is not a table model, or is damaged: {error}") from None
        raise TableError(
            f"{name} has format {version}; this release reads {FORMAT}. Upgrade Retainer."
        )

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.from_bytes(path.read_bytes(), str(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)


def log_odds(class_logits: NDArray[np.float32]) -> NDArray[np.float64]:
    """Of each class against all the others."""
    logits = class_logits.astype(float)
    rest = [logsumexp(np.delete(logits, at, axis=1), axis=1) for at in range(logits.shape[1])]
    return np.asarray(logits - np.stack(rest, axis=1))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A failure halfway leaves what was there before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=path.parent) as folder:
        staged = Path(folder) / path.name
        with staged.open("wb") as file:
            yield file
        staged.replace(path)
