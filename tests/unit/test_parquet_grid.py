import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import parquet

from veritally.core.errors import InvalidInput, TooLarge
from veritally.formats.readers import parquet_grid as module
from veritally.formats.readers.parquet_grid import parquet_grid


def written(columns, **options):
    file = io.BytesIO()
    parquet.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def column(values, **options):
    with parquet_grid(io.BytesIO(written({"a": values}, **options))) as grid:
        return [cell for _, (cell,) in grid.rows(1)]


def test_the_names_are_line_one_and_rows_run_on_through_row_groups():
    with parquet_grid(io.BytesIO(written({"n": range(5000), "s": ["x", None] * 2500}, row_group_size=3000))) as grid:
        assert list(grid.top(51)) == [["n", "s"]]
        assert list(grid.rows(1)) == [(n + 2, [str(n), "" if n % 2 else "x"]) for n in range(5000)]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (pa.array([0.1, 1.234, 5e-8, 12.0, None, float("nan")]), ["0.1", "1.2340", "0.00000005", "12", "", ""]),
        (pa.array([0.1], pa.float32()), ["0.1"]),
        (pa.array([Decimal("-12.345"), Decimal(0)]), ["-12.3450", "0.000"]),
        (pa.array([date(2026, 6, 1)]), ["2026-06-01"]),
        (pa.array([1780272000_000000001], pa.timestamp("ns", "Asia/Tokyo")), ["2026-06-01T00:00:00.000000001Z"]),
        (pa.array([1780272000_000], pa.timestamp("ms")), ["2026-06-01T00:00:00"]),
        (pa.array([b"bytes"]), ["bytes"]),
        (pa.array([True, None]), ["True", ""]),
        (pa.array([None, None]), ["", ""]),
    ],
)
def test_values_become_exact_text(values, texts):
    assert column(values) == texts


def test_int96_times_are_in_utc():
    assert column([datetime(2026, 6, 1, tzinfo=UTC)], use_deprecated_int96_timestamps=True) == ["2026-06-01T00:00:00Z"]


@pytest.mark.parametrize("options", [{}, {"store_schema": False}, {"row_group_size": 1000}])
def test_maps_structs_and_lists_become_json(options):
    tags = [{"team": f"t{n}"} if n % 3 else None for n in range(3000)]
    assert column(pa.array(tags, pa.map_(pa.string(), pa.string())), **options) == [
        json.dumps(each, separators=(",", ":")) if each else "" for each in tags
    ]
    assert column([[{"key": "a", "cost": 0.1}], [], None], **options) == ['[{"key":"a","cost":0.1}]', "[]", ""]
    assert column(pa.array([[1, 2]], pa.list_(pa.int8(), 2)), **options) == ["[1,2]"]


def test_texts_stored_as_differences_are_read():
    assert column(["ab", "ac"], use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY") == ["ab", "ac"]


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_UNPACKED_BYTES", "MAX_LIST_ITEMS"])
def test_a_file_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(TooLarge), parquet_grid(io.BytesIO(written({"a": [[1, 2, 3], []], "b": [1, 2]}))):
        pass


@pytest.mark.parametrize("in_a_list", [False, True])
def test_a_long_text_repeated_by_a_dictionary_is_refused_before_it_is_spelled_out(in_a_list):
    values = pa.DictionaryArray.from_arrays([0] * 100_000, ["x" * 500_000])
    with pytest.raises(TooLarge, match="64 MB"):
        column(pa.ListArray.from_arrays([0, len(values)], values) if in_a_list else values, store_schema=False)


def test_highly_compressed_content_is_refused(monkeypatch):
    monkeypatch.setattr(module, "MAX_BATCH_BYTES", 1 << 20)
    with pytest.raises(TooLarge, match="200 times"):
        column(["x" * (2 << 20)], compression="zstd")


def test_a_damaged_file_is_refused():
    whole = written({"a": ["text"] * 100})
    for damaged in (whole[:-20], b"PAR1", whole[:4] + b"\xff" * 30 + whole[34:]):
        with pytest.raises(InvalidInput, match="damaged"), parquet_grid(io.BytesIO(damaged)):
            pass
