"""What every reader of files gives: a header, and then the rows in batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class Batch:
    columns: list[pa.Array]
    lines: NDArray[np.int64]
    """Each row's line or row number, for messages."""


@dataclass(frozen=True)
class Rows:
    header: list[str]
    read: Callable[[Sequence[int]], Iterator[Batch]]
    """The columns at these places in the header. Call it once."""


def text_batch(rows: list[list[str]], lines: list[int], places: Sequence[int]) -> Batch:
    columns = [pa.array([row[at] for row in rows], pa.string()) for at in places]
    return Batch(columns, np.array(lines, np.int64))


def one_array(values: pa.ChunkedArray) -> pa.Array:
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def is_typed_number(values: pa.Array) -> bool:
    """Whether the table itself says that these are numbers, so that `decimal` has no say."""
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )
