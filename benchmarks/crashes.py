"""Kill Veritally's processes at random moments under load, and then check that the books lost nothing.

    .venv/bin/python -m benchmarks.crashes --kills 100 [--sqlite] [--seed 1]

It starts its own PostgreSQL, Redis, server, Celery worker and beat on loopback, in a temporary folder, and kills
only those. With --sqlite there is no broker, and the server does the background work. The seed fixes the order
of the kills and the pauses between them.
"""

import argparse
import itertools
import json
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import requests

from tests.outside import COMMAND
from tests.stack import PASSWORD, Stack, session, signed_in, stack, submit, until

EMAIL = "ann@example.com"
ROW_COST = Decimal("0.01")
CALLS_PER_REQUEST = 5
UPLOAD_ROWS = 2000
_WHILE_DOWN = (requests.ConnectionError, requests.exceptions.ChunkedEncodingError)


@dataclass
class Load:
    """What clients sent, and what they were told. Each write has a name, and rows that all carry it as their agent."""

    stack: Stack
    key: str
    file_rows: int
    sent: dict[str, int] = field(default_factory=dict)
    acknowledged: set[str] = field(default_factory=set)
    answers: dict[str, int] = field(default_factory=dict)
    """The gate's answers, by the name that asked."""
    killed_booking: set[str] = field(default_factory=set)
    """The imports that had begun to publish."""
    faults: list[str] = field(default_factory=list)
    stopping: threading.Event = field(default_factory=threading.Event)

    def names(self, kind: str, rows: int) -> Iterator[str]:
        for number in itertools.count():
            if self.stopping.wait(0.05):
                return
            self.sent[f"{kind}-{number}"] = rows
            yield f"{kind}-{number}"

    def attempt(self, request: Callable[[], requests.Response]) -> requests.Response | None:
        """The answer, if it is a success. While something is down, only 503 or no answer will do."""
        with suppress(*_WHILE_DOWN):
            response = request()
            if response.ok:
                return response
            if response.status_code != 503:
                self.faults.append(f"{response.url} answered {response.status_code}: {response.text[:300]}")
        self.stopping.wait(0.2)
        return None

    def insist(self, request: Callable[[], requests.Response]) -> requests.Response:
        return until(lambda: self.attempt(request), "an answer")

    def table(self, name: str) -> str:
        rows = (f"{name}-{n},2026-06-{1 + n % 28:02},{name},{name},{ROW_COST}\n" for n in range(self.sent[name]))
        return "id,date,provider,agent,cost\n" + "".join(rows)


def send_usage(load: Load, *, retrying: bool) -> None:
    """A request that was acknowledged is never sent again, so a retry cannot hide its loss."""
    client = session(load.key)
    for name in load.names("retried" if retrying else "once", CALLS_PER_REQUEST):
        call = {"date": "2026-06-01", "provider": "live", "agent": name, "cost": str(ROW_COST)}
        calls = [call | {"id": f"{name}-{n}"} for n in range(CALLS_PER_REQUEST)]
        request = partial(client.post, f"{load.stack.url}/v1/usage", json=calls, timeout=120)
        if (load.insist if retrying else load.attempt)(request):
            load.acknowledged.add(name)


def ask_gate(load: Load) -> None:
    client = session(load.key)
    for name in load.names("gate", 0):
        asked = {"json": {"agent": name, "model": "gpt-4o", "estimate": "1"}, "headers": {"Idempotency-Key": name}}
        answer = load.insist(partial(client.post, f"{load.stack.url}/v1/gate", timeout=120, **asked))
        load.answers[name] = answer.json()["row"]


def upload_files(load: Load, browser: requests.Session) -> None:
    """Nobody prompts the worker: an upload must get to its preview, and once confirmed into the books, by itself."""
    for name in load.names("upload", min(load.file_rows, UPLOAD_ROWS)):
        files = {"files": (f"{name}.csv", load.table(name))}
        if started := load.attempt(partial(submit, browser, f"{load.stack.url}/t/default/import", files)):
            page = load.stack.url + started.headers["Location"]
            _await_page(load, browser, page, 'value="confirm"')
            load.insist(partial(submit, browser, page, action="confirm"))
            load.acknowledged.add(name)
            _await_page(load, browser, page, "was added")


def _await_page(load: Load, browser: requests.Session, page: str, expected: str) -> None:
    def finished() -> str | None:
        time.sleep(0.2)
        text = load.insist(partial(browser.get, page, timeout=120)).text
        return None if "<progress" in text else text

    if expected not in until(finished, f"the upload at {page}", seconds=300):
        load.faults.append(f"The upload at {page} never showed {expected}")


def import_file(load: Load, name: str, kill_after: float | None, word: str = "") -> bool:
    """Gives whether it was killed before it ended. The moment is counted from when its progress has that word."""
    load.sent[name], path = load.file_rows, load.stack.folder / "import.csv"
    path.write_text(load.table(name))
    (load.stack.folder / "import.log").unlink(missing_ok=True)
    process = load.stack.start("import", [*COMMAND, "import", path, "--feed", name])
    if kill_after is None:
        process.wait()
    else:
        until(lambda: process.poll() is not None or word in load.stack.log("import"), "the import")
        time.sleep(kill_after)
    killed = load.stack.kill("import")
    if killed and "Booking" in load.stack.log("import"):
        load.killed_booking.add(name)
    if process.returncode == 0:
        load.acknowledged.add(name)
    elif not killed:
        load.faults.append(f"{name} failed: {load.stack.log('import')[-300:]}")
    return killed


def kill_at_random(load: Load, targets: list[str], kills: int, rng: random.Random) -> Counter[str]:
    done, turns, imports = Counter[str](), list[str](), (f"import-{number}" for number in itertools.count())
    while done.total() < kills and not load.faults:
        turns = turns or rng.sample(targets, len(targets))
        target, pause = turns.pop(), rng.uniform(0.1, 2)
        if target == "import":
            word, pause = rng.choice([("Reading", pause), ("Booking", pause / 50), ("Booking", pause / 5)])
            while not import_file(load, next(imports), pause, word) and not load.faults:
                pause = rng.uniform(0, pause)
        else:
            time.sleep(pause)
            if not load.stack.kill(target):
                load.faults.append(f"The {target} had stopped by itself: {load.stack.log(target)[-300:]}")
            load.stack.start(target)
            if target == "postgresql":
                load.stack.await_postgresql()
            load.stack.await_server()
        done[target] += 1
    return done


def _listed(load: Load, route: str) -> Iterator[dict[str, Any]]:
    client, path = session(load.key), f"/v1/{route}?limit=1000"
    while path:
        page = client.get(load.stack.url + path, timeout=120).json()
        yield from page["results"]
        path = page["next"]


def audit(load: Load) -> dict[str, Any]:
    """Compare the books with what the clients were told."""
    stored, faults = Counter(row["agent"] for row in _listed(load, "usage")), load.faults
    faults += [f"{name} was acknowledged, and is missing" for name in load.acknowledged - stored.keys()]
    faults += [
        f"{name} has {n} rows, not {load.sent.get(name)}" for name, n in stored.items() if n != load.sent.get(name)
    ]
    recorded = [(row["inputs"]["agent"], row["seq"]) for row in _listed(load, "decisions") if "gate" in row["action"]]
    if sorted(recorded) != sorted(load.answers.items()):
        faults.append("The gate's recorded answers are not those that it gave")
    accounts = load.stack.output("balances", "--json")["accounts"]
    booked = sum(Decimal(account["balance"]) for account in accounts if account["code"] != "2000")
    if booked != stored.total() * ROW_COST:
        faults.append(f"The ledger holds {booked} for {stored.total()} rows")
    if left := list(Path(load.stack.environment["VERITALLY_HOME"]).glob(".veritally-*")):
        faults.append(f"Killed imports have left {left}")
    if (verified := load.stack.run("verify")).returncode:
        faults.append(verified.stdout + verified.stderr)

    def by_kind(names: Any) -> dict[str, int]:
        return dict(sorted(Counter(name.partition("-")[0] for name in names).items()))

    unacknowledged = load.sent.keys() - load.acknowledged - load.answers.keys()
    return {
        "acknowledged": by_kind(load.acknowledged | load.answers.keys()),
        "cut off, and stored whole": by_kind(unacknowledged & stored.keys()),
        "cut off, and not stored": by_kind(unacknowledged - stored.keys()),
        "imports killed": {
            "before publishing": sum(name.startswith("import") for name in unacknowledged - load.killed_booking),
            "while publishing": len(load.killed_booking - stored.keys()),
            "after publishing": len(load.killed_booking & stored.keys()),
        },
        "usage rows": stored.total(),
        "faults": faults,
    }


def crash(kills: int, *, seed: int, sqlite: bool, file_rows: int = 21_000) -> dict[str, Any]:
    with stack() as running, ThreadPoolExecutor() as threads:
        running.environment["VERITALLY_REQUESTS_PER_MINUTE"] = "1000000"
        if not sqlite:
            running.add_postgresql()
            running.as_owner("grant", "app")
            running.add_celery(["worker"])
        key = running.output("key", "create", "--role", "admin")
        running.output("user", "create", EMAIL, "--role", "admin", "--password-stdin", stdin=PASSWORD)
        running.add_server()
        load = Load(running, key, file_rows)
        clients = [
            threads.submit(send_usage, load, retrying=True),
            threads.submit(send_usage, load, retrying=False),
            threads.submit(ask_gate, load),
            threads.submit(upload_files, load, signed_in(running.url, EMAIL)),
        ]
        try:
            targets = ["server", "import"] + ([] if sqlite else ["worker", "postgresql"])
            killed = kill_at_random(load, targets, kills, random.Random(seed))
        finally:
            load.stopping.set()
        for client in clients:
            client.result()
        import_file(load, "import-last", None)
        return {"kills": dict(sorted(killed.items()))} | audit(load)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sqlite", action="store_true")
    options = parser.parse_args()
    result = crash(options.kills, seed=options.seed, sqlite=options.sqlite)
    print(json.dumps(result, indent=2))
    sys.exit(bool(result["faults"]))


if __name__ == "__main__":
    main()
