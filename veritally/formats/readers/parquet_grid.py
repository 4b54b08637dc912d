"""A Parquet file as rows of cells, streamed. pyarrow is slow to load, so it is imported only when one is opened."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, pairwise
from typing import IO, Any

from veritally.core.errors import InvalidInput, TooLarge

MAX_ROWS = 20_000_000
MAX_COLUMNS = 1000
MAX_UNPACKED_BYTES = 8 << 30
MAX_RATIO = 200
"""How far a file may be compressed, once it unpacks to more than a batch."""
MAX_BATCH_BYTES = 64 << 20
MAX_LIST_ITEMS = 20_000_000
"""In one row group. A single row may hold them all, and a row is read whole."""
_BATCH_ROWS = 2048
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass
class ParquetGrid:
    reader: Any
    point_by_default = True
    last_line = None

    def top(self, count: int) -> Iterator[list[str]]:
        """Only the names can be the header."""
        return (cells for _, cells in islice(self.rows(0), min(count, 1)))

    def rows(self, after: int) -> Iterator[tuple[int, list[str]]]:
        return islice(enumerate(self._cells(), 1), after, None)

    def _cells(self) -> Iterator[list[str]]:
        with _reading():
            yield list(self.reader.schema_arrow.names)
            # INT96 is in UTC without saying so. Any other time without a zone is a clock's, as in a CSV.
            in_utc = {column.path for column in self.reader.schema if column.physical_type == "INT96"}
            for batch in _batches(self.reader):
                named = zip(batch.schema.names, batch.columns, strict=True)
                yield from map(list, zip(*(_texts(array, name in in_utc) for name, array in named), strict=True))


@contextmanager
def parquet_grid(file: IO[bytes]) -> Iterator[ParquetGrid]:
    from pyarrow import parquet

    with _reading():
        footer = parquet.read_metadata(file)
        _check_footer(footer, file.seek(0, 2))
        # Read as dictionaries, repeated texts can be measured before they are spelled out.
        texts = {column.path for column in footer.schema if column.physical_type == "BYTE_ARRAY"}
        texts -= {chunk.path_in_schema for group in _groups(footer) for chunk in group if _is_delta(chunk)}
        reader = parquet.ParquetFile(
            file, read_dictionary=sorted(texts), buffer_size=1 << 16, pre_buffer=False,
            coerce_int96_timestamp_unit="us", page_checksum_verification=True, arrow_extensions_enabled=False,
        )  # fmt: skip
        _check_content(reader)
    yield ParquetGrid(reader)


@contextmanager
def _reading() -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError):
        raise InvalidInput(
            "The Parquet file is damaged, cut short or encrypted. Download it again, or export it as CSV."
        ) from None


def _too_large(limit: str) -> TooLarge:
    return TooLarge(f"A Parquet file may {limit}. Export fewer days or columns at a time.")


def _groups(footer: Any) -> Iterator[list[Any]]:
    for group in map(footer.row_group, range(footer.num_row_groups)):
        yield [group.column(index) for index in range(group.num_columns)]


def _is_delta(chunk: Any) -> bool:
    return any(encoding.startswith("DELTA") and "BYTE_ARRAY" in encoding for encoding in chunk.encodings)


def _check_footer(footer: Any, file_bytes: int) -> None:
    rows = [footer.row_group(index).num_rows for index in range(footer.num_row_groups)]
    if max(footer.num_rows, sum(rows)) > MAX_ROWS:
        raise _too_large(f"have at most {MAX_ROWS:,} rows")
    if footer.num_columns > MAX_COLUMNS:
        raise _too_large(f"have at most {MAX_COLUMNS:,} columns")
    unpacked = 0
    for count, group in zip(rows, _groups(footer), strict=True):
        unpacked += sum(chunk.total_uncompressed_size for chunk in group)
        if sum(chunk.num_values - count for chunk in group) > MAX_LIST_ITEMS:
            raise _too_large(f"have at most {MAX_LIST_ITEMS:,} items of lists and maps in one row group")
    _check_unpacked(max(unpacked, sum(rows) * footer.num_columns * 4))
    if unpacked > max(MAX_BATCH_BYTES, file_bytes * MAX_RATIO):
        raise _too_large(f"unpack to at most {MAX_RATIO} times its size")


def _check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise _too_large(f"unpack to at most {MAX_UNPACKED_BYTES >> 30} GB")


def _check_content(reader: Any) -> None:
    """The footer counts a repeated text once, however many rows hold it."""
    unpacked = rows = 0
    for batch in _batches(reader):
        size = sum(map(_size, batch.columns))
        if size > MAX_BATCH_BYTES:
            raise _too_large(f"hold at most {MAX_BATCH_BYTES >> 20} MB in {_BATCH_ROWS:,} rows")
        unpacked, rows = unpacked + size, rows + len(batch)
        _check_unpacked(unpacked)
    if rows != reader.metadata.num_rows:
        raise ValueError("rows are missing")


def _batches(reader: Any) -> Iterator[Any]:
    fixed = sum(max(column.length or 0, 0) for column in reader.schema)
    for index, group in enumerate(_groups(reader.metadata)):
        # A text stored as its difference from the one before may be as long as all of them together.
        widest = 1 + fixed + sum(chunk.total_uncompressed_size for chunk in group if _is_delta(chunk))
        rows = max(1, min(_BATCH_ROWS, 8 * MAX_BATCH_BYTES // widest))
        yield from reader.iter_batches(rows, row_groups=[index], use_threads=False)


def _size(array: Any) -> int:
    """Its bytes with every repeated text spelled out, and at least four for a value."""
    from pyarrow import compute, types

    if types.is_dictionary(array.type):
        size = compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    elif types.is_struct(array.type):
        size = sum(map(_size, array.flatten()))
    else:
        size = _size(array.values) if types.is_nested(array.type) else array.nbytes
    return max(int(size), 4 * len(array))


def _texts(array: Any, in_utc: bool) -> list[str]:
    return [value if type(value) is str else _text(value) for value in _values(array, in_utc)]


def _values(array: Any, in_utc: bool = False) -> list[Any]:
    """Python's values, with no float among them."""
    import pyarrow
    from pyarrow import types

    kind = array.type
    if types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if types.is_nested(kind):
        return [
            value if valid else None for value, valid in zip(_nested(array), _values(array.is_valid()), strict=True)
        ]
    if types.is_floating(kind):  # Arrow writes the shortest decimal that stands for a float of that width.
        return [_number(Decimal(text)) if text and text != "nan" else None for text in array.cast("string").to_pylist()]
    if types.is_timestamp(kind):
        zone, texts = "Z" * bool(kind.tz or in_utc), array.cast(pyarrow.timestamp(kind.unit)).cast("string")
        return [text and re.sub(r"\.0+$", "", text.replace(" ", "T")) + zone for text in texts.to_pylist()]
    if types.is_temporal(kind):
        array = array.cast("string")
    # Undecodable bytes are kept, so that the cell that holds them can be named.
    return [value.decode(errors="surrogateescape") if type(value) is bytes else value for value in array.to_pylist()]


def _nested(array: Any) -> list[Any]:
    from pyarrow import list_, types

    if types.is_struct(array.type):
        names = [field.name for field in array.type]
        return [dict(zip(names, row, strict=True)) for row in zip(*map(_values, array.flatten()), strict=True)]
    if types.is_fixed_size_list(array.type):
        array = array.cast(list_(array.type.value_type))
    items = _values(array.values)
    lists = [items[start:end] for start, end in pairwise(array.offsets.to_pylist())]
    if types.is_map(array.type):
        return [{_text(key): value for key, value in map(dict.values, pairs)} for pairs in lists]
    return lists


def _number(value: Decimal) -> Decimal | str:
    """Past fifteen digits a float has been rounded, which its exponent shows."""
    return value if value.is_finite() and abs(value) < 10**15 else f"{value:E}"


def _text(value: Any) -> str:
    if isinstance(value, Decimal):
        text = format(value, "f")
        return text + "0" * bool(_LIKE_THOUSANDS.fullmatch(text))
    return "" if value is None else _json(value) if isinstance(value, dict | list) else str(value)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(key)}:{_json(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_json, value)) + "]"
    return format(value, "f") if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False, default=str)
