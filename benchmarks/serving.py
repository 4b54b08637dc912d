"""Timing pages and the API of a running server, from one client on loopback."""

import csv
import json
import re
import statistics
import time
import uuid
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import requests
from measuring import Books, milliseconds

_HALF_WAY = datetime.now(UTC).date() - timedelta(days=182)
PAGES = {
    "Overview": "",
    "Explain": "explain",
    "Budget and forecast": "budgets",
    "Trial balance": "trial-balance",
    "Journal, first page": "journal",
    "Journal, a page half-way": f"journal?after={_HALF_WAY}.L1",
    "Journal of one month": f"journal?month={_HALF_WAY:%Y-%m}",
}
STATUS = "Chain status after 1,000 new calls"


def client_of(books: Books) -> requests.Session:
    session = requests.Session()
    session.trust_env = False
    session.hooks["response"].append(lambda response, **_: response.raise_for_status())
    session.headers["Authorization"] = f"Bearer {books.run('key', 'create', '--role', 'admin').output.strip()}"
    return session


def one_call() -> dict[str, str]:
    now = datetime.now(UTC).isoformat()
    return {"id": uuid.uuid4().hex, "timestamp": now, "provider": "openai", "agent": "bot", "cost": "0.004"}


def page_times(books: Books) -> dict[str, float]:
    """Median milliseconds, by page."""
    email, client = "reader@example.com", client_of(books)
    password = json.loads(books.run("user", "create", email, "--role", "viewer", "--json").output)["password"]
    books.run("verify")
    with books.serving() as url:
        token = re.findall(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(f"{url}/login").text)[0]
        client.post(f"{url}/login", {"username": email, "password": password, "csrfmiddlewaretoken": token})
        views = {
            title: milliseconds(lambda route=route: client.get(f"{url}/t/default/{route}"), 15)
            for title, route in PAGES.items()
        }
        times = {title: statistics.median(each) for title, each in views.items()}
        times["Overview, the server's first view"] = views["Overview"][0]

        def status() -> None:
            if client.get(f"{url}/v1/balances").json()["verification"]["state"] != "verified":
                raise SystemExit("The chain status is not current.")

        after_calls = []
        for _ in range(9):
            client.post(f"{url}/v1/usage", json=[one_call() for _ in range(1000)])
            after_calls += milliseconds(status, 1)
    return times | {STATUS: statistics.median(after_calls)}


def api_times(books: Books, calls: Path, rows: int) -> tuple[float, list[float], list[float]]:
    """Calls a second in batches of 500, and the milliseconds of single calls and of the gate."""
    with calls.open(newline="") as file:
        remaining = islice(csv.DictReader(file), rows)
        bodies = [json.dumps(batch) for batch in iter(lambda: list(islice(remaining, 500)), [])]
    client, asked = client_of(books), {"agent": "asker", "model": "gpt-5", "estimate": "0.01"}
    books.run("budget", "set", "1000000")
    with books.serving() as url:
        client.get(f"{url}/healthz")
        started = time.perf_counter()
        accepted = sum(client.post(f"{url}/v1/usage", body).json()["accepted"] for body in bodies)
        rate = accepted / (time.perf_counter() - started)
        single = milliseconds(lambda: client.post(f"{url}/v1/usage", json=one_call()), 300)
        return rate, single, milliseconds(lambda: client.post(f"{url}/v1/gate", json=asked), 300)
