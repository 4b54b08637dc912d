"""Pass each limit on the size of an input, against a server that is capped at 1 GB of memory. Linux only.

    .venv/bin/python -m benchmarks.limits [WORD]

It prints how long each refusal took and the server's peak memory, and fails unless each is the refusal expected
and the books are unchanged. With WORD, it runs only the cases that have it in their name.
"""

import gzip
import io
import json
import re
import resource
import sys
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPConnection
from itertools import chain, repeat
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import openpyxl
import pyarrow
from pyarrow import parquet

from tests.stack import PASSWORD, Stack, signed_in, stack, submit

CAP_BYTES = 1 << 30
MB = 1 << 20
HEADER = b"date,cost,agent\n"
GZIP = {"Content-Encoding": "gzip"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
CALL = {"date": "2026-06-01", "cost": "1"}
MOVE = {"from": "6900", "to": "6000", "reason": "Mine"}
EVENT = {"id": "1", "startTime": 1780300000, "response_cost": 1, "model": "gpt-4o", "call_type": "completion"}


@dataclass
class Case:
    name: str
    route: str
    body: Callable[[], Any]
    expected: str
    headers: dict[str, str] = field(default_factory=dict)


def packed(megabytes: int, start: bytes = b"") -> bytes:
    """Members of a gzip file may follow one another, so gigabytes take no time to make."""
    return gzip.compress(start) + gzip.compress(b" " * MB) * megabytes


def workbook(member: str, pieces: Iterable[bytes]) -> bytes:
    """A small workbook with one of its members replaced."""
    book, small, large = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["date", "cost"])
    book.save(small)
    with zipfile.ZipFile(small) as source, zipfile.ZipFile(large, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for name in set(source.namelist()) - {member}:
            target.writestr(name, source.read(name))
        with target.open(member, "w", force_zip64=True) as file:
            file.writelines(pieces)
    return large.getvalue()


def sheet_with(pieces: Iterable[bytes]) -> bytes:
    start = b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData><row>'
    return workbook("xl/worksheets/sheet1.xml", chain([start], pieces, [b"</row></sheetData></worksheet>"]))


def nested(number: int, content: bytes) -> bytes:
    """A protobuf field that holds a message."""
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def spans(content: bytes) -> bytes:
    return nested(1, nested(2, content))


def cloud_bill(services: int) -> bytes:
    rows = (f"1,USD,2026-06-01T00:00:00Z,2026-06-02T00:00:00Z,Usage,AWS,service {n}\n" for n in range(services))
    return (
        "BilledCost,BillingCurrency,ChargePeriodStart,ChargePeriodEnd,ChargeCategory,ProviderName,ServiceName\n"
        + "".join(rows)
    ).encode()


def archive(files: int, megabytes: int) -> bytes:
    with zipfile.ZipFile(body := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for number in range(files):
            with target.open(f"{number}.csv", "w", force_zip64=True) as file:
                file.writelines(repeat(b" " * MB, megabytes))
    return body.getvalue()


def columnar(rows: int, width: int) -> bytes:
    """One text, repeated in every row."""
    column = pyarrow.DictionaryArray.from_arrays(pyarrow.repeat(0, rows), ["x" * width])
    parquet.write_table(pyarrow.table({"date": column}), body := io.BytesIO(), dictionary_pagesize_limit=4 * MB)
    return body.getvalue()


def declared(megabytes: int) -> dict[str, str]:
    return {"Content-Length": str(megabytes * MB + 1)}


# fmt: off
CASES = [
    Case("An amount of 1,000,000,000", "usage", lambda: CALL | {"cost": "1000000000"}, "too large"),
    Case("An amount of 1e999999999", "usage", lambda: b'{"date":"2026-06-01","cost":1e999999999}', "cost"),
    Case("An amount of 15,000,000 digits", "usage", lambda: CALL | {"cost": "9" * 15_000_000}, "cost"),
    Case("A position past 4,000,000,000", "usage", lambda: [CALL | {"cost": "999999999"}] * 5, "4,000,000,000"),
    Case("The year 2100", "usage", lambda: CALL | {"date": "2100-01-01"}, "2099"),
    Case("A name of 15,000,000 characters", "usage", lambda: CALL | {"agent": "a" * 15_000_000}, "500"),
    Case("A reason of 15,000,000 characters", "adjustments", lambda: MOVE | {"reason": "a" * 15_000_000}, "2,000"),
    Case("1,000,000 targets", "adjustments", lambda: MOVE | {"to": ["6000=1"] * 1_000_000}, "at most 500"),
    Case("101 targets", "adjustments", lambda: MOVE | {"to": ["6000=1"] * 101}, "1 and 100"),
    Case("A request past 16 MB", "usage", bytes, "16 MB", declared(16)),
    Case("The same, in chunks", "usage", lambda: repeat(b" " * MB, 17), "16 MB"),
    Case("A request that unpacks to 8 GB", "usage", partial(packed, 8192), "16 MB", GZIP),
    Case("10,001 calls", "usage", lambda: [CALL] * 10_001, "10,000"),
    Case("16 MB of empty calls", "usage", lambda: b"[" + b"{}," * 5_500_000 + b"{}]", "values"),
    Case("16 MB of fractions", "decisions", lambda: b"[" + b"0.1," * 4_000_000 + b"0]", "values"),
    Case("2,999,999 fractions", "decisions", lambda: b"[" + b"0.1," * 2_999_998 + b"0]", "1,000"),
    Case("16 MB of empty strings", "usage", lambda: b"[" + b'"",' * 5_500_000 + b"0]", "values"),
    Case("16 MB of nesting", "gate", lambda: b"[" * 16_000_000, "values|too deeply"),
    Case("16 MB of empty objects over MCP", "/mcp", lambda: b"[" + b"{}," * 5_500_000 + b"{}]", "values"),
    Case("A callback past 512 MB", "webhooks/litellm", bytes, "512 MB", declared(512)),
    Case("A callback that unpacks to 8 GB", "webhooks/litellm", partial(packed, 8192), "512 MB", GZIP),
    Case("A callback of 10,001 events", "webhooks/litellm", lambda: [EVENT] * 10_001, "10,000"),
    Case("Traces past 64 MB", "traces", bytes, "64 MB", declared(64)),
    Case("100,001 spans", "traces", lambda: spans(nested(2, b"") * 100_001), "100,000", PROTOBUF),
    Case("64 MB of empty spans", "traces", lambda: spans(nested(2, b"") * 33_000_000), "values", PROTOBUF),
    Case("2,999,000 empty spans", "traces", lambda: spans(nested(2, b"") * 2_999_000), "100,000", PROTOBUF),
    Case("1,400,000 empty spans in JSON", "traces",
         lambda: {"resourceSpans": [{"scopeSpans": [{"spans": [{}] * 1_400_000}]}]}, "100,000"),
    Case("A span with 64 MB of empty links", "traces",
         lambda: spans(nested(2, nested(13, b"") * 33_000_000)), "values", PROTOBUF),
    Case("A file past 2 GB", "imports", bytes, "2,048 MB", declared(2048)),
    Case("A file that unpacks past 8 GB", "imports", partial(packed, 8193, HEADER), "8,192 MB"),
    Case("A CSV row of 1 GB", "imports", partial(packed, 1024, HEADER), "16,000,000"),
    Case("A CSV header of 15,000,000 columns", "imports", lambda: b"," * 15_000_000 + HEADER, "no header"),
    Case("A JSON record of 1 GB", "imports", partial(packed, 1024, b'[{"agent":"'), "32 MB"),
    Case("A JSON record of 10,000,000 objects", "imports", lambda: b'[{"a":[' + b"{}," * 10**7 + b"{}]}]", "values"),
    Case("A JSON line of 10,000,000 objects", "imports", lambda: b'{"a":[' + b"{}," * 10**7 + b"{}]}\n{}", "values"),
    Case("JSON nested 10,000,000 deep", "imports", lambda: b"[" * 10**7, "too deeply"),
    Case("A ZIP of 1,001 files", "imports", partial(archive, 1001, 0), "1,000 files"),
    Case("A ZIP that unpacks to 1 GB", "imports", partial(archive, 1, 1024), "200 times"),
    Case("A Parquet file of 20,000,001 rows", "imports", partial(columnar, 20_000_001, 1), "20,000,000"),
    Case("A Parquet file that spells out to 100 GB", "imports", partial(columnar, 100_000, MB), "64 MB"),
    Case("A workbook with 2 GB of sheets", "imports", lambda: sheet_with(repeat(b" " * MB, 2049)), "too large"),
    Case("A workbook with 256 MB of shared text", "imports",
         lambda: workbook("xl/sharedStrings.xml", repeat(b" " * MB, 257)), "too large"),
    Case("A workbook with a row of 100,000,000 cells", "imports",
         lambda: sheet_with(repeat(b"<c/>" * 10**6, 100)), "row"),
    Case("A workbook with a cell of 1 GB", "imports",
         lambda: sheet_with(chain([b"<c><v>"], repeat(b"1" * MB, 1024), [b"</v></c>"])), "row"),
    Case("A cloud bill of 5,001 services", "imports", partial(cloud_bill, 5001), "5,000"),
]
# fmt: on


def post(running: Stack, key: str, case: Case, body: Any) -> tuple[int, str]:
    connection = HTTPConnection("127.0.0.1", running.port, timeout=300)
    try:
        connection.request("POST", urljoin("/v1/", case.route), body, case.headers | {"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    except OSError as error:
        return 0, str(error)
    finally:
        connection.close()


def attempts(running: Stack, key: str, word: str) -> Iterator[tuple[str, str, Callable[[], tuple[int, str]]]]:
    for case in (case for case in CASES if word in case.name):
        body = case.body()
        body = json.dumps(body).encode() if isinstance(body, dict | list) else body
        yield case.name, case.expected, partial(post, running, key, case, body)

    def form(page: str, files: Any, **fields: str) -> tuple[int, str]:
        response = submit(browser, f"{running.url}/t/default/{page}", files, **fields)
        return response.status_code, response.text

    browser = signed_in(running.url, "ann@example.com")
    invoice = {"action": "invoice", "provider": "openai", "month": "2026-06", "number": "1", "total": "1"}
    for name, expected, attempt in [
        ("An upload of 51 files", "50 files", partial(form, "import", [("files", ("a.csv", HEADER))] * 51)),
        (
            "An invoice's document past 15 MB",
            "15 MB",
            partial(form, "reconciliation", {"document": ("a.pdf", bytes(15 * MB + 1))}, **invoice),
        ),
    ]:
        if word in name:
            yield name, expected, attempt


def main() -> None:
    failed = False
    with stack() as running:
        key = running.output("key", "create", "--role", "admin")
        running.output("user", "create", "ann@example.com", "--role", "admin", "--password-stdin", stdin=PASSWORD)
        before = running.output("export", "decisions", "-o", "-")
        running.add_server(preexec_fn=partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)))
        for name, expected, attempt in attempts(running, key, "".join(sys.argv[1:])):
            process = Path("/proc", str(running.processes["server"].pid))
            (process / "clear_refs").write_text("5")  # Starts the peak afresh.
            started = time.perf_counter()
            status, text = attempt()
            seconds = time.perf_counter() - started
            peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())
            refused = 400 <= status < 500 and re.search(expected, text)
            print(f"{name:<46}{status:4}{seconds:7.2f} s{int(peak[1]) >> 10 if peak else 0:6} MB", flush=True)
            if not refused:
                failed = True
                print(f"  FAILED: expected {expected!r}, got {text[:300]!r}", flush=True)
                running.kill("server")
                running.start("server")
                running.await_server()
        if running.output("export", "decisions", "-o", "-") != before:
            sys.exit("A refused request changed the books.")
    sys.exit(failed)


if __name__ == "__main__":
    main()
