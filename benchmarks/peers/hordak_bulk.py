"""Print the seconds that django-hordak takes to store and commit a usage CSV's rows as two-legged transactions."""

import csv
import sys
import time
from itertools import islice

import dj_database_url
import django
from django.conf import settings
from django.core.management import call_command
from django.db import transaction


def main(database_url: str, path: str, rows: int) -> None:
    settings.configure(
        DATABASES={"default": dj_database_url.parse(database_url)},
        INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "mptt", "hordak"],
        DEFAULT_CURRENCY="USD",
    )
    django.setup()
    from hordak.models import Account, Leg, Transaction
    from moneyed import Money

    call_command("migrate", verbosity=0)
    expense, clearing = (Account.objects.create(name=kind, type=kind, currencies=["USD"]) for kind in ("EX", "LI"))
    started = time.perf_counter()
    with open(path, newline="") as file, transaction.atomic():  # noqa: PTH123
        calls = islice(csv.DictReader(file), rows)
        while batch := list(islice(calls, 2000)):
            made = Transaction.objects.bulk_create(Transaction(date=call["timestamp"][:10]) for call in batch)
            Leg.objects.bulk_create(
                Leg(transaction=entry, account=account, **{side: Money(call["cost"], "USD")})
                for entry, call in zip(made, batch, strict=True)
                for account, side in ((expense, "debit"), (clearing, "credit"))
            )
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
