"""What a verification found."""

from dataclasses import dataclass, field
from typing import Any

from veritally.chains.models import DECISIONS
from veritally.chains.writer import Books, head_hash, head_seq
from veritally.core.hashing import DECISION_GENESIS
from veritally.core.walk import Walk

ROW_NAMES = {"ledger": "Ledger entry", "adjustments": "Adjustment", DECISIONS: "Decision row"}


@dataclass(frozen=True)
class Origin:
    """Where a record that fails came from."""

    decision: int
    import_seq: int | None = None
    file: str | None = None
    entry: int | None = None
    """The ledger entry whose page lists it."""
    closer: str = ""
    """A sentence that picks it out of a run of records."""

    @property
    def text(self) -> str:
        source = f"It came from import {self.import_seq}, {self.file}." if self.import_seq else ""
        return " ".join(filter(None, [self.closer, source]))

    def as_json(self) -> dict[str, Any]:
        return {"decision": self.decision, "import": self.import_seq, "file": self.file, "entry": self.entry}


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    chain: str | None = None
    seq: int | None = None
    origin: Origin | None = None

    def as_json(self) -> dict[str, Any]:
        plain = {"code": self.code, "message": self.message, "chain": self.chain, "seq": self.seq}
        if self.origin is None:
            return plain
        return plain | {"message": f"{self.message} {self.origin.text}".strip(), "origin": self.origin.as_json()}


@dataclass(frozen=True)
class Place:
    """Where a walk from the start has paused, with all that it needs to go on."""

    books: Books = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class AnchorCheck:
    count: int = 0
    problem: Problem | None = None


def walks_from(books: Books) -> dict[str, Walk]:
    """The three chains, each standing at its head in `books`."""
    walks = {chain: Walk(head_hash(books, chain), head_seq(books, chain)) for chain in ROW_NAMES}
    return walks | {DECISIONS: Walk(head_hash(books, DECISIONS, DECISION_GENESIS), head_seq(books, DECISIONS))}


@dataclass
class Report:
    walks: dict[str, Walk]
    books: Books
    problems: list[Problem] = field(default_factory=list)
    """Those that belong to no row of a chain."""
    anchors: AnchorCheck = AnchorCheck()
    origins: dict[str, Origin] = field(default_factory=dict)
    """Of each chain's broken row."""
    paused_at: Place | None = None

    def all_problems(self) -> list[Problem]:
        broken = [
            Problem("broken_chain", f"{name} {seq} {self.walks[chain].cause}.", chain, seq, self.origins.get(chain))
            for chain, name in ROW_NAMES.items()
            if (seq := self.walks[chain].first_broken_seq) is not None
        ]
        return broken + ([self.anchors.problem] if self.anchors.problem else []) + self.problems

    @property
    def valid(self) -> bool:
        return not self.all_problems()

    def as_json(self) -> dict[str, Any]:
        """The specification's shape. The top-level count and seq describe the ledger; `valid` covers all."""

        def chain(name: str) -> dict[str, Any]:
            walk = self.walks[name]
            intact = walk.first_broken_seq is None
            return {
                "valid": intact,
                "entries_checked": walk.checked,
                "first_broken_seq": walk.first_broken_seq,
                "head": walk.hash if intact else None,
            }

        return chain("ledger") | {
            "valid": self.valid,
            "adjustments": chain("adjustments"),
            DECISIONS: chain(DECISIONS),
            "anchors": {"valid": self.anchors.problem is None, "anchors_checked": self.anchors.count},
            "problems": [problem.as_json() for problem in self.all_problems()],
        }
