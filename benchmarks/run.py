#!/usr/bin/env python3
"""Time the real command on generated usage, and print each step's seconds and peak memory.

    .venv/bin/python benchmarks/run.py 1000000 [--wide] [--jsonl]

It works in a temporary data folder. With DATABASE_URL set, it adds a tenant to that database, for good.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from decimal import Decimal
from pathlib import Path


def timed(label: str, *arguments: str | Path) -> dict[str, object]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "veritally", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed: {output.decode()}")
    print(f"{label:<28}{time.perf_counter() - started:7.1f} s{usage.ru_maxrss // 1024:7} MB", flush=True)
    return dict(json.loads(output))


def as_json_lines(table: Path) -> Path:
    lines = table.with_suffix(".jsonl")
    with table.open(newline="") as source, lines.open("w") as target:
        target.writelines(json.dumps(row) + "\n" for row in csv.DictReader(source))
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows")
    parser.add_argument("--wide", action="store_true", help="every row becomes its own entry")
    parser.add_argument("--jsonl", action="store_true", help="import JSON Lines instead of CSV")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VERITALLY_HOME"] = folder
        calls, tenant = Path(folder, "calls.csv"), ["--tenant", f"benchmark-{uuid.uuid4().hex}"]
        with calls.open("wb") as file:
            generator = [sys.executable, Path(__file__).with_name("make_usage.py"), options.rows]
            made = subprocess.run(
                generator + ["--wide"] * options.wide, stdout=file, stderr=subprocess.PIPE, check=True
            )
        calls = as_json_lines(calls) if options.jsonl else calls
        timed("first use", "tenant", "create", tenant[1])
        result = timed("import", "import", calls, *tenant)
        if Decimal(str(result["exact_total"])) != Decimal(made.stderr.decode()):
            sys.exit(f"The import booked {result['exact_total']}, not {made.stderr.decode()}")
        timed("verify", "verify", *tenant)
        timed("balances", "balances", *tenant)
        timed("export ledger", "export", "ledger", "-o", Path(folder, "ledger.jsonl"), *tenant)
        timed(
            "export xlsx, one month", "export", "xlsx", "--month", "2025-06", "-o", Path(folder, "june.xlsx"), *tenant
        )
        print(f"{result['rows']:,} rows, {calls.stat().st_size // 10**6} MB, became {result['entries']:,} entries.")


if __name__ == "__main__":
    main()
