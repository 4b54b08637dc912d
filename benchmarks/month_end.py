#!/usr/bin/env python3
"""Time a month-end run against one reclassification of the same positions, as whole commands.

    .venv/bin/python benchmarks/month_end.py [--positions 50000] [--departments 200] [--postgres URL]

The run splits all of them between the departments by headcount. Each command gets new books with the same spend.
"""

import argparse
import json
import random
import resource
import sys
import tempfile
from pathlib import Path

from measuring import Books, Run, new_books, run

MONTH = "2026-06"
RECLASSIFY = ("reclassify", "--from", "6900", "--reason", "Benchmark")
COMMANDS = {
    "Month-end run": ("month-end", MONTH),
    "Reclassification to one account": (*RECLASSIFY, "--to", "6000"),
    "Reclassification split in two": (*RECLASSIFY, "--to", "6000=60%", "--to", "5100=40%"),
}
ADD_DEPARTMENTS = """
import sys, django
django.setup()
from ledger.segments import add_values, pasted_values
from veritally.tenants.models import Tenant
from veritally.tenants.roles import COMMAND_LINE
add_values(Tenant.objects.get(), COMMAND_LINE, segment="department", values=pasted_values(sys.argv[1]))
"""


def fill(books: Books, folder: Path, positions: int, departments: int) -> None:
    pick, codes = random.Random(1), [f"D{number:03}" for number in range(departments)]
    usage, headcount = folder / "usage.csv", folder / "headcount.csv"
    rows = (
        f"{MONTH}-{pick.randint(1, 30):02},openai,agent-{n % 50},user-{n},gpt-4o,{pick.randint(1, 5000)}e-2\n"
        for n in range(positions)
    )
    usage.write_text("date,provider,agent,principal,model,cost\n" + "".join(rows))
    weights = (f"{MONTH},{code},{pick.randint(1, 99)}\n" for code in codes)
    headcount.write_text("month,department,weight\n" + "".join(weights))
    books.run("import", usage)
    books.run("segment", "create", "department")
    # A command adds one value, and starting hundreds would take longer than all the rest.
    environment = books.environment | {"DJANGO_SETTINGS_MODULE": "veritally.settings"}
    run(sys.executable, "-c", ADD_DEPARTMENTS, "\n".join(codes), environment=environment)
    books.run("driver", "import", "headcount", headcount)
    books.run("allocation", "add", "Shared", "--from", "6900", "--to", "6000", "--driver", "headcount")


def timed(books: Books, command: tuple[str, ...]) -> tuple[Run, float]:
    """With its processor seconds, which a busy machine changes less."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = books.run(*command)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    left = [each for each in json.loads(books.run("balances", "--json").output)["accounts"] if each["code"] == "6900"]
    if any(each["closing"] != "0.00" for each in left):
        sys.exit(f"{command} left spend unallocated: {left}")
    return done, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--positions", type=int, default=50_000)
    parser.add_argument("--departments", type=int, default=200)
    parser.add_argument("--postgres", metavar="URL", help="A server on which to make databases. [default: SQLite]")
    options, found = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for title, command in COMMANDS.items():
            with new_books(Path(folder), options.postgres) as books:
                fill(books, Path(folder), options.positions, options.departments)
                found[title] = timed(books, command)
    ours, our_seconds = found["Month-end run"]
    print(f"{options.positions:,} positions and {options.departments} departments\n")
    print("| Command | Time and memory | Processor time | The run takes | In processor time |\n|---|---|---|---|---|")
    for title, (done, seconds) in found.items():
        ratios = f"{ours.seconds / done.seconds:.2f} times that | {our_seconds / seconds:.2f} times that"
        print(f"| {title} | {done} | {seconds:.1f} s | {' | ' if done is ours else ratios} |")


if __name__ == "__main__":
    main()
