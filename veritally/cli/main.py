"""The entry point. Django must be set up before any command's module is imported."""

import gc
import os
import sys

import django
from django.db import connections


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "veritally.settings"
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        django.setup()
    except (OSError, ValueError) as error:
        sys.exit(f"Error: Veritally cannot start. Check its settings, such as VERITALLY_HOME and DATABASE_URL. {error}")

    from veritally import scratch
    from veritally.cli.commands import veritally

    gc.freeze()  # What is loaded stays, so no collection need go through it, least of all the slow one at exit.
    scratch.start()
    try:
        veritally(prog_name="veritally")
    finally:
        connections.close_all()  # Only then does SQLite move its log into the database file.
