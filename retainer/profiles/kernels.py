"""How loops are compiled. Numba's cache watches one file, so a kernel calls only its own file's."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., Any])
_kernels: list[Any] = []


def kernel(function: _Function) -> _Function:
    """It is vectorised only where a loop indexes slices with its bare counter.

    Pass contiguous arrays: a strided one is contiguous when it has one row, and compiles again.
    """
    return _compiled(function)


def checked_kernel(function: _Function) -> _Function:
    """For positions that come from stored bytes: one out of range raises IndexError."""
    return _compiled(function, boundscheck=True)


def all_cached() -> bool:
    """Whether this machine has compiled each imported kernel since its file last changed."""
    return all(map(_is_cached, _kernels))


def _compiled(function: _Function, **options: bool) -> _Function:
    # The error model makes 0 / 0 a NaN.
    _kernels.append(njit(function, cache=True, nogil=True, error_model="numpy", **options))
    return cast(_Function, _kernels[-1])


def _is_cached(compiled: Any) -> bool:
    source = Path(compiled.py_func.__code__.co_filename)
    indexes = Path(compiled.stats.cache_path).glob(f"{source.stem}.{compiled.__name__}-*.nbi")
    return any(index.stat().st_mtime >= source.stat().st_mtime for index in indexes)
