"""Which rows of the decision log bear on which regulatory obligation (the decision specification, section 5)."""

from typing import NamedTuple

from veritally.evidence.log import count_rows, selections
from veritally.tenants.reader import Reader

# The framework, its clauses, what they ask for, what the log offers, and the selections that show it.
_OBLIGATIONS = (
    (
        "EU AI Act",
        "Articles 12 and 19",
        "Record events automatically, and keep the record.",
        "Each event is a chained row that the database refuses to change or delete. No row expires, and an anchor "
        "shows by when it existed.",
        ("all", "applications", "witnessed"),
    ),
    (
        "EU AI Act",
        "Article 14",
        "Let people supervise the system and step in.",
        "In enforcing mode the gate stops a call or holds it for a person, whose answer and reason become a row.",
        ("blocked", "approved", "denied"),
    ),
    (
        "ISO/IEC 42001",
        "A.6.2.8 and A.9.2",
        "Log what the system does, and write down the rules for its use.",
        "Each row names the version of the policy that applied when it was written, and every version is kept.",
        ("all", "gate", "policies"),
    ),
    (
        "NIST AI RMF",
        "MEASURE 2.7 and MANAGE 2.3",
        "Make the system’s integrity, and each override of it, open to audit.",
        "An outsider can check the history against Bitcoin, and an override is a row that names who and why.",
        ("witnessed", "unwitnessed", "overridden"),
    ),
)


class Tally(NamedTuple):
    selection: str
    label: str
    rows: int


class Obligation(NamedTuple):
    framework: str
    clauses: str
    asks: str
    evidence: str
    tallies: list[Tally]


def mapping(reader: Reader, broken_at: int | None = None) -> list[Obligation]:
    known = selections(reader, broken_at)
    counts = dict(zip(known, count_rows(reader, known.values()), strict=True))
    return [
        Obligation(framework, clauses, asks, evidence, [Tally(name, known[name].label, counts[name]) for name in names])
        for framework, clauses, asks, evidence, names in _OBLIGATIONS
    ]
