"""The types of memory that weft takes."""

from __future__ import annotations

import array
import mmap
import operator
import sys
from collections.abc import Sequence
from typing import Any, Protocol, Union

from weft._errors import make_error


class _Array(Protocol):
    @property
    def __array_interface__(self) -> Any:
        ...


class _Exporter(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview:
        ...


Buffer = Union[bytes, bytearray, memoryview, "array.array[Any]", mmap.mmap, _Array, _Exporter]
"""Anything with the buffer protocol that is contiguous, such as bytes or a NumPy array."""

Buffers = Union[Buffer, Sequence[Buffer]]
"""One buffer, or a list or tuple of buffers that stand for one."""

Ranges = Union[_Array, Sequence[Sequence[int]]]
"""A two-dimensional array of integers, or a list of rows."""

_MAX_RANGES = 1_500_000


def flatten(ranges: Ranges, columns: Sequence[str]) -> Buffer:
    """The rows one after the other, as 64-bit integers. A suitable array is not copied."""
    expected = f"each range is {len(columns)} integers: {', '.join(columns)}"
    table: Any = ranges
    if len(table) > _MAX_RANGES:
        raise make_error("limit_reached", f"a list has at most {_MAX_RANGES:,} ranges")
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(table, numpy.ndarray):
        if table.dtype.kind not in "iu" or table.ndim != 2 or table.shape[1] != len(columns):
            found = f"the array has the shape {table.shape} and the type {table.dtype}"
            raise make_error("invalid_argument", f"{expected}; {found}")
        rows: Buffer = numpy.ascontiguousarray(table, dtype=numpy.int64)
        return rows
    numbers = array.array("q")
    for index, row in enumerate(table):
        try:
            numbers.extend(map(operator.index, row))
        except (TypeError, OverflowError) as wrong:
            raise make_error("invalid_argument", f"range {index}: {expected}; {wrong}") from None
        if len(numbers) != (index + 1) * len(columns):
            raise make_error("invalid_argument", f"range {index}: {expected}")
    return numbers
