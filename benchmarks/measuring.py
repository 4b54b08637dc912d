"""Running real commands and servers on data folders of their own, and timing them."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg

VERITALLY = (sys.executable, "-m", "veritally")


class Run(NamedTuple):
    seconds: float
    megabytes: int
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,} MB"


def run(*command: object, environment: dict[str, str] | None = None) -> Run:
    started = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, env=environment)
        peaks = [0]
        threading.Thread(target=_watch_memory, args=(process, peaks), daemon=True).start()
        output = process.stdout.read().decode() if process.stdout else ""
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command} failed: {output}{errors.read().decode()}")
    return Run(time.perf_counter() - started, max(usage.ru_maxrss, *peaks) // 1024, output)


def _watch_memory(process: subprocess.Popen[bytes], peaks: list[int]) -> None:
    """Of all its processes together, with the pages that they share counted for each."""
    while process.returncode is None:
        with suppress(OSError):  # One of them has just ended.
            peaks.append(_resident_kilobytes(process.pid))
        time.sleep(0.1)


def _resident_kilobytes(pid: int) -> int:
    own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024
    children = (
        child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    )
    return own + sum(_resident_kilobytes(int(child)) for child in children)


def median(runs: Iterable[Run]) -> Run:
    """The median time, and the highest peak."""
    seconds, megabytes, outputs = zip(*runs, strict=True)
    return Run(statistics.median(seconds), max(megabytes), outputs[-1])


def milliseconds(action: Callable[[], object], times: int) -> list[float]:
    found = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        found.append(1000 * (time.perf_counter() - started))
    return found


@contextmanager
def database_on(server: str) -> Iterator[str]:
    """The address of a new PostgreSQL database, which is dropped afterwards."""
    name = f"veritally_benchmark_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@dataclass
class Books:
    environment: dict[str, str]

    def run(self, *arguments: object) -> Run:
        return run(*VERITALLY, *arguments, environment=self.environment)

    @contextmanager
    def serving(self) -> Iterator[str]:
        command = [*VERITALLY, "serve", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=self.environment) as server:
            try:
                yield re.findall(r"http://\S+", server.stdout.readline() if server.stdout else "")[0]
            finally:
                server.terminate()


@contextmanager
def new_books(folder: Path, server: str | None, settings: dict[str, str] | None = None) -> Iterator[Books]:
    """Migrated and empty, on SQLite or on the PostgreSQL `server`."""
    home = tempfile.mkdtemp(dir=folder)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("VERITALLY_", "CELERY_"))}
    with database_on(server) if server else nullcontext("") as url:
        books = Books(environment | (settings or {}) | {"VERITALLY_HOME": home, "DATABASE_URL": url})
        books.run("balances")
        yield books
    shutil.rmtree(home)
