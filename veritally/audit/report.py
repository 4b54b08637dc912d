"""What a verification found."""

from dataclasses import asdict, dataclass, field
from typing import Any

from veritally.chains.models import DECISIONS
from veritally.chains.writer import Books
from veritally.core.walk import Walk

ROW_NAMES = {"ledger": "Ledger entry", "adjustments": "Adjustment", DECISIONS: "Decision row"}


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    chain: str | None = None
    seq: int | None = None


@dataclass(frozen=True)
class AnchorCheck:
    count: int = 0
    problem: Problem | None = None


@dataclass
class Report:
    walks: dict[str, Walk]
    books: Books
    problems: list[Problem] = field(default_factory=list)
    """Those that belong to no row of a chain."""
    anchors: AnchorCheck = AnchorCheck()

    def all_problems(self) -> list[Problem]:
        broken = [
            Problem("broken_chain", f"{name} {walk.first_broken_seq} {walk.cause}.", chain, walk.first_broken_seq)
            for chain, name in ROW_NAMES.items()
            if (walk := self.walks[chain]).first_broken_seq is not None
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
            "problems": [asdict(problem) for problem in self.all_problems()],
        }
