"""Reads the Open Inference Protocol's input tensors as rows."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline_models.core.errors import Fault, InputError, InvalidValuesError
from fitline_models.core.rows import Rows
from fitline_models.core.text import Names, counted, quoted
from fitline_service.serving.inference import ModelCall

# The NumPy type of each binary element. BYTES are texts, each after its length.
DATATYPES = {
    "BOOL": "?", "UINT8": "u1", "UINT16": "<u2", "UINT32": "<u4", "UINT64": "<u8",
    "INT8": "i1", "INT16": "<i2", "INT32": "<i4", "INT64": "<i8",
    "FP16": "<f2", "FP32": "<f4", "FP64": "<f8", "BYTES": "O",
}  # fmt: skip
_LENGTH = struct.Struct("<I")

Values = list[Any] | NDArray[Any]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Sequence[int]
    datatype: str
    data: list[Any] | memoryview

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def width(self) -> int:
        return prod(self.shape[1:])

    def values(self) -> Values:
        """Returns the values in one sequence, row by row."""
        if self.datatype not in DATATYPES:
            raise _wrong(self.name, f"Its datatype must be one of {', '.join(DATATYPES)}.")
        if len(self.shape) > 2:
            raise _wrong(self.name, "Its shape may have two dimensions at most.")
        count = prod(self.shape)
        values = (
            _flat(self.data) if isinstance(self.data, list) else _decoded(self.name, self.datatype, self.data, count)
        )
        if len(values) != count:
            raise _wrong(self.name, f"Its shape, {self.shape}, needs {counted(count, 'value')}, not {len(values):,}.")
        return values


def read_tensors(inference: ModelCall, inputs: Sequence[Mapping[str, Any]], binary: memoryview) -> Rows:
    """Reads one tensor for each feature, by name, or one [rows, features] tensor under any name. Ignores others."""
    model, tensors = inference.model, list(_tensors(inputs, binary))
    features, optional = Names(each.name for each in model.model.features), Names(model.optional_columns)
    extras = [each for each in tensors if optional.places(each.name)]
    others = [each for each in tensors if not optional.places(each.name)]
    is_matrix = len(others) == 1 and (others[0].width > 1 or not features.places(others[0].name))
    used = others if is_matrix else [each for each in others if features.places(each.name)]
    counts = {each.rows for each in used + extras} or {1}
    if not tensors or len(counts) != 1 or 0 in counts:
        raise InputError("Send at least one row, and the same number of rows in every feature's tensor.")
    inference.check_size(counts.pop())
    columns = [*(_matrix(inference, used[0]) if is_matrix else map(_column, used)), *map(_column, extras)]
    names, values = [name for name, _ in columns], [each for _, each in columns]
    if model.plain_numbers and sorted(names) == sorted(model.plain_numbers) and all(map(_is_numeric, values)):
        by_name = dict(columns)
        with np.errstate(invalid="ignore"):  # A signalling NaN is as missing as any other.
            return Rows(np.array([by_name[name] for name in model.plain_numbers], np.float64).T)
    lists = (each if isinstance(each, list) else each.tolist() for each in values)
    return inference.read(list(zip(*lists, strict=True)), names)


def _is_numeric(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "iuf"


def _matrix(inference: ModelCall, tensor: Tensor) -> list[tuple[str, Values]]:
    names = inference.matrix_columns()
    if tensor.width != len(names):
        raise _wrong(tensor.name, f"Its shape must be [rows, {len(names)}], for {quoted(names)}.")
    values = tensor.values()
    return [(name, values[at :: tensor.width]) for at, name in enumerate(names)]


def _column(tensor: Tensor) -> tuple[str, Values]:
    if tensor.width != 1:
        raise _wrong(tensor.name, "A feature's shape must be [rows] or [rows, 1].")
    return tensor.name, tensor.values()


def _tensors(inputs: Sequence[Mapping[str, Any]], binary: memoryview) -> Iterator[Tensor]:
    for each in inputs:
        size = (each.get("parameters") or {}).get("binary_data_size")
        if size is None:
            data = each.get("data") or []
        elif size > len(binary):
            raise _wrong(each["name"], "The body ends before its binary_data_size does.")
        else:
            data, binary = binary[:size], binary[size:]
        yield Tensor(each["name"], each["shape"], each["datatype"], data)
    if binary:
        raise InputError(f"No tensor's binary_data_size accounts for the last {counted(len(binary), 'byte')}.")


def _flat(data: list[Any]) -> list[Any]:
    """Flattens rows of equal length. Others stay nested, and so are refused."""
    nested = data and all(isinstance(row, list) and len(row) == len(data[0]) for row in data)
    return list(chain.from_iterable(data)) if nested else data


def _decoded(name: str, datatype: str, binary: memoryview, count: int) -> Values:
    try:
        return list(_texts(binary, count)) if datatype == "BYTES" else np.frombuffer(binary, DATATYPES[datatype])
    except UnicodeDecodeError:
        raise _wrong(name, "Its text must be in UTF-8.") from None
    except (ValueError, struct.error):
        raise _wrong(name, f"Its bytes are not {counted(count, 'value')} of the type {datatype}.") from None


def _texts(binary: memoryview, count: int) -> Iterator[str]:
    end = 0
    for _ in range(count):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(binary, end)[0]
        yield str(binary[start:end], "utf-8")
    if end != len(binary):
        raise ValueError


def _wrong(name: str, message: str) -> InvalidValuesError:
    return InvalidValuesError([Fault(None, name[:200], message)])
