#!/usr/bin/env python3
"""Run Veritally and its peers side by side, and print medians, ratios and peak memory as a Markdown table.

    .venv/bin/python benchmarks/run.py --postgres postgresql://user@127.0.0.1/postgres --check-chain check_chain.mjs

It needs `ledger` and `node`, and installs pandas and django-hordak into a temporary environment.
A machine's speed drifts, so each peer runs right after the work that it is compared with, once for each database.
A peer that is not there is named as missing. It makes and drops databases of its own on the PostgreSQL server.
"""

import argparse
import csv
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cache, cached_property, partial
from pathlib import Path

from meanwhile import meanwhile
from measuring import Books, Run, database_on, median, new_books, run
from serving import api_times, page_times

HERE = Path(__file__).parent
HORDAK_ROWS, WORKBOOK_ROWS = 20_000, 100_000
RELEASED = "c299958"


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.rows = options, folder, options.rows
        self.calls = cache(self._calls)
        self.import_seconds: dict[str | None, float] = {}

    def start(self, server: str | None) -> Iterator[tuple[object, ...]]:
        """Turn by turn with the first release, each with its own empty books and with compiled modules."""
        run("git", "-C", HERE.parent, "archive", "-o", self.folder / "released.tar", RELEASED)
        shutil.unpack_archive(self.folder / "released.tar", released := self.folder / "released")
        compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(self.folder / "compiled")}
        with (
            new_books(self.folder, server, compiled) as now,
            new_books(self.folder, server, compiled | {"PYTHONPATH": str(released), "PYTHONSAFEPATH": "1"}) as then,
        ):
            turns = [(now.run("balances").seconds, then.run("balances").seconds) for _ in range(15)]
        ours, before = map(statistics.median, zip(*turns, strict=True))
        yield (
            "`balances` on empty books",
            f"{ours:.2f} s",
            f"{RELEASED}: {before:.2f} s",
            f"{ours / before:.2f} of that",
        )

    def typical(self, server: str | None) -> Iterator[tuple[object, ...]]:
        with self._imported(server, self.rows // 10, "--recent", runs=1) as (books, _):
            smaller = page_times(books)
        with self._imported(server, self.rows, "--recent") as (books, ours):
            larger = page_times(books)
        self.import_seconds[server] = ours.seconds
        peer = self.ledger()
        ratio = f"{ours.seconds / peer.seconds:.2f} times its time" if peer else ""
        yield f"Import {self.rows:,} typical calls", ours, f"ledger bal: {peer or 'missing'}", ratio
        for title, time in larger.items():
            against = f"At {self.rows // 10:,} calls: {smaller[title]:.0f} ms"
            yield title, f"{time:.0f} ms", against, f"{time / smaller[title]:.2f} times that"

    def live(self, server: str | None) -> Iterator[tuple[object, ...]]:
        path, total = self.calls(self.rows)
        for title, flags in (("previewed", ["--dry-run"]), ("booked", [])):
            with new_books(self.folder, server) as books:
                found = meanwhile(books, partial(self._import, books, path, total, *flags))
            wait = found.longest_wait_seconds
            spans = f"{found.spans_booked:,} of {found.spans_sent:,} spans booked"
            ratio = f"{wait / found.work.seconds:.2f} of the import's time"
            yield f"Longest wait while {self.rows:,} calls are {title}", f"{wait:.2f} s; {spans}", found.work, ratio

    def wide(self, server: str | None) -> Iterator[tuple[object, ...]]:
        with self._imported(server, self.rows, "--wide") as (books, ours):
            rate, peer = self.rows / ours.seconds, self.hordak_rate()
            if not (exported := self.folder / "ledger.jsonl").exists():
                books.run("export", "ledger", "-o", exported)
            verified, checked = self._median(lambda: books.run("verify")), self.check_chain()
        against = (f"hordak: {peer:,.0f} a second", f"{rate / peer:.1f} times its rate") if peer else ("No hordak", "")
        yield "Import, one entry per row", f"{ours}, {rate:,.0f} a second", *against
        ratio = f"{checked.seconds / verified.seconds:.2f} times as fast" if checked else ""
        yield "Verify all of that", verified, f"check_chain, the entries alone: {checked or 'missing'}", ratio

    def workbook(self, server: str | None) -> Iterator[tuple[object, ...]]:
        with self._imported(server, min(self.rows, WORKBOOK_ROWS) // 2, "--wide", runs=1) as (books, _):
            books.run("export", "csv", "-o", self.folder / "detail.csv")
            ours = self._median(lambda: books.run("export", "xlsx", "-o", self.folder / "books.xlsx"))
        peer = self.pandas()
        ratio = f"{peer.seconds / ours.seconds:.2f} times as fast"
        yield f"Workbook of {min(self.rows, WORKBOOK_ROWS):,} detail rows", ours, f"pandas: {peer}", ratio

    def api(self, server: str | None) -> Iterator[tuple[object, ...]]:
        with new_books(self.folder, server) as books:
            rate, *times = api_times(books, self.calls(self.rows)[0], self.rows // 10)
        by_file = self.rows / self.import_seconds[server] if server in self.import_seconds else None
        against = (f"A file: {by_file:,.0f} a second", f"{rate / by_file:.2f} of that") if by_file else ("", "")
        yield "POST /v1/usage in batches of 500", f"{rate:,.0f} a second", *against
        for title, each in zip(("POST /v1/usage, one call", "POST /v1/gate"), times, strict=True):
            yield (
                title,
                f"p50 {statistics.median(each):.0f} ms, p99 {statistics.quantiles(each, n=100)[98]:.0f} ms",
                "",
                "",
            )

    def large(self, server: str | None) -> Iterator[tuple[object, ...]]:
        rows = 10 * self.rows
        with self._imported(server, rows, runs=1) as (_, ours):
            ratio = ours.seconds / 10 / self.import_seconds[server] if server in self.import_seconds else None
            yield f"Import {rows:,} typical calls, once", ours, "", f"{ratio:.2f} times as long a row" if ratio else ""

    def jsonl(self, server: str | None) -> Iterator[tuple[object, ...]]:
        rows, lines = 5 * self.rows // 2, self.folder / "calls.jsonl"
        with self.calls(rows)[0].open(newline="") as source, lines.open("w") as target:
            target.writelines(json.dumps(row) + "\n" for row in csv.DictReader(source))
        with new_books(self.folder, server) as books:
            ours = self._import(books, lines, self.calls(rows)[1])
        yield f"Import {lines.stat().st_size // 10**6} MB of JSON Lines, once", ours, "", ""

    def ledger(self) -> Run | None:
        with (
            self.calls(self.rows)[0].open(newline="") as source,
            (path := self.folder / "calls.ledger").open("w") as target,
        ):
            target.writelines(
                f"{call['timestamp'][:10]} {call['id']}\n"
                f"    Expenses:{call['provider']}:{call['agent']}  {call['cost']} USD\n    Liabilities:Clearing\n"
                for call in csv.DictReader(source)
            )
        return self._warmed(lambda: run("ledger", "-f", path, "bal")) if shutil.which("ledger") else None

    def check_chain(self) -> Run | None:
        command = ("node", self.options.check_chain, "ledger", self.folder / "ledger.jsonl")
        return self._warmed(lambda: run(*command)) if self.options.check_chain else None

    def hordak_rate(self) -> float | None:
        """It runs only on PostgreSQL or MariaDB, so SQLite is compared with that too."""
        rows = min(self.rows, HORDAK_ROWS)

        def once() -> Run:
            with database_on(self.options.postgres) as url:
                return self._peer("hordak_bulk.py", url, self.calls(self.rows, "--wide")[0], rows)

        return rows / self._warmed(once).seconds if self.options.postgres else None

    def pandas(self) -> Run:
        return self._warmed(
            lambda: self._peer("pandas_excel.py", self.folder / "detail.csv", self.folder / "peer.xlsx")
        )

    @cached_property
    def _peers_python(self) -> Path:
        run(sys.executable, "-m", "venv", self.folder / "peers")
        run(python := self.folder / "peers/bin/python", "-m", "pip", "install", "-r", HERE / "peers/requirements.txt")
        return python

    def _peer(self, script: str, *arguments: object) -> Run:
        """Peers time themselves, so that their start and their set-up do not count."""
        done = run(self._peers_python, HERE / "peers" / script, *arguments)
        return done._replace(seconds=float(done.output))

    def _warmed(self, once: Callable[[], Run]) -> Run:
        """A peer's first run is its slowest."""
        once()
        return self._median(once)

    def _median(self, once: Callable[[], Run]) -> Run:
        return median(once() for _ in range(self.options.runs))

    def _calls(self, rows: int, *flags: str) -> tuple[Path, Decimal]:
        """The file, and its exact total."""
        with (path := self.folder / f"calls-{rows}{''.join(flags)}.csv").open("wb") as file:
            command = [sys.executable, HERE / "make_usage.py", str(rows), *flags]
            made = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True)
        return path, Decimal(made.stderr.decode())

    @contextmanager
    def _imported(self, server: str | None, rows: int, *flags: str, runs: int = 0) -> Iterator[tuple[Books, Run]]:
        """Import into new books each time, and give the last of them."""
        times, runs = [], runs or self.options.runs
        while len(times) < runs:
            with new_books(self.folder, server) as books:
                times.append(self._import(books, *self.calls(rows, *flags)))
                if len(times) == runs:
                    yield books, median(times)

    def _import(self, books: Books, path: Path, total: Decimal, *flags: str) -> Run:
        done = books.run("import", path, "--json", *flags)
        if Decimal(json.loads(done.output)["exact_total"]) != total:
            sys.exit(f"The import did not book {total}: {done.output}")
        return done


def main() -> None:
    usual = ["start", "typical", "live", "wide", "workbook", "api"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=[*usual, "large", "jsonl"], default=usual)
    parser.add_argument("--postgres", metavar="URL", help="also run on this server")
    parser.add_argument("--check-chain", metavar="PATH", help="the specification's outside checker")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(options, Path(folder))
        for server in [None, options.postgres] if options.postgres else [None]:
            print(f"\n| On {'PostgreSQL' if server else 'SQLite'} | Veritally | Against | Ratio |\n|---|---|---|---|")
            for row in (row for part in options.parts for row in getattr(benchmark, part)(server)):
                print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
