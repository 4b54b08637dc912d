"""What a command loads, and what it leaves. Its time is in the benchmark."""

import subprocess
import sys
from pathlib import Path

import pytest
from django.db import connection

pytestmark = pytest.mark.only_on("sqlite")


def printed_after(script, *arguments):
    script = f"import atexit, sys; atexit.register(lambda: print({script}))\nimport veritally.__main__"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    return done.stdout.splitlines()[-1].split()


def test_a_command_loads_only_what_it_needs(books):
    slow = {
        "pandas", "numpy", "openpyxl", "opentimestamps", "veritally.formats.detect", "veritally.admin.books",
        "adjustments.kinds.base", "ledger.migrations.0001_initial",
    }  # fmt: skip
    assert slow & set(printed_after("*sys.modules", "balances")) == set()
    assert "pandas" in printed_after("*sys.modules", "explain")


def test_a_command_leaves_the_books_in_one_file(books):
    database = Path(connection.settings_dict["NAME"])
    connection.close()
    subprocess.run([sys.executable, "-m", "veritally", "verify"], capture_output=True, check=True)
    assert list(database.parent.glob(f"{database.name}*")) == [database]


def test_every_kind_of_request_is_found_by_a_process_that_has_imported_none(books):
    import veritally.urls  # noqa: F401
    from adjustments.kinds.base import every_kind

    found = printed_after("*__import__('adjustments.kinds.base').kinds.base.every_kind()", "balances")
    assert sorted(found) == sorted(every_kind())
