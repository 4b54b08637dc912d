"""Time the gate as the history and this month's positions grow: `python benchmarks/gate.py`.

It uses a temporary data folder, or the database that DATABASE_URL names.
"""

import os
import statistics
import tempfile
import time
import uuid
from datetime import timedelta
from unittest.mock import patch

import django


def main() -> None:
    from django.db import connection, transaction
    from django.utils import timezone

    from ledger.tenancy import create_tenant
    from veritally.chains import schema
    from veritally.gate import policy, services
    from veritally.gate.calls import parse_call
    from veritally.ingest.live import record_usage
    from veritally.tenants.roles import COMMAND_LINE

    schema.migrate()
    tenant = create_tenant(COMMAND_LINE, slug=uuid.uuid4().hex)
    for scope, name in (("tenant", None), ("account", "6900"), ("agent", "bot"), ("principal", "ann")):
        policy.set_budget(tenant, COMMAND_LINE, scope=scope, name=name, amount="1000000")
    call = parse_call(agent="bot", model="gpt-5", estimate="0.01", principal="ann")

    def ask() -> float:
        start = time.perf_counter()
        services.ask(tenant, COMMAND_LINE, call=call, key=uuid.uuid4().hex)
        return time.perf_counter() - start

    def book(days_ago: int, positions: int, start: int = 0) -> None:
        day = str(tenant.today() - timedelta(days=days_ago))
        calls = [{"date": day, "cost": "0.02", "agent": f"agent {start + number}"} for number in range(positions)]
        record_usage(tenant, COMMAND_LINE, body=calls)

    def measure(label: str) -> None:
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE" if connection.vendor == "postgresql" else "SELECT 1")
        print(f"{label}: median {statistics.median(ask() for _ in range(50)) * 1000:.1f} ms", flush=True)

    measure("Empty books")
    for months in range(1, 21):
        book(31 * months, 10_000)
    for hours in range(40, 0, -1):
        with patch.object(timezone, "now", return_value=timezone.now() - timedelta(hours=hours)), transaction.atomic():
            for _ in range(50):
                ask()
    measure("With 200,000 positions in past months and 2,000 past answers")
    for start in range(0, 32_000, 8_000):
        book(0, 8_000, start)
    print(f"The first answer after booking 32,000 positions this month: {ask() * 1000:.1f} ms")
    measure("The next ones")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DJANGO_SETTINGS_MODULE="veritally.settings", VERITALLY_HOME=folder)
        django.setup()
        main()
