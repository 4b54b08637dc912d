"""The worked September of docs/first-month.md: its files and its figures."""

import csv
from collections import Counter
from decimal import Decimal

from tests.outside import SAMPLES

COMPANY = SAMPLES / "company"
DEPARTMENTS = {"ENG": "Engineering", "SALES": "Sales", "SUPPORT": "Support"}
SEPTEMBER = {
    "1710/ENG": "3104.00",
    "5100/SUPPORT": "5820.00",
    "6000/ENG": "8326.21",
    "6000/SALES": "3100.06",
    "6000/SUPPORT": "1800.00",
}


def netsuite_totals(content):
    """Net debits by account and department."""
    codes, totals = {name: f"/{code}" for code, name in DEPARTMENTS.items()} | {"": ""}, Counter()
    for row in csv.DictReader(content.decode("utf-8-sig").splitlines()):
        totals[row["Account"] + codes[row["Department"]]] += Decimal(row["Debit"] or 0) - Decimal(row["Credit"] or 0)
    return {coding: str(total) for coding, total in totals.items()}
