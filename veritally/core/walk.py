"""The walk along a hash chain, with no storage in it."""

from dataclasses import dataclass

CHANGED = "was changed: its contents do not match its hash"


@dataclass
class Walk:
    """Takes a chain's rows in order and remembers the first that does not reconcile."""

    hash: str
    seq: int = 0
    first_broken_seq: int | None = None
    cause: str = ""
    _stumbled: bool = False

    @property
    def checked(self) -> int:
        """How many rows were looked at, counting a broken one as the specification's verifier would."""
        return self.seq + self._stumbled

    def step(self, seq: int, prev_hash: str, stored_hash: str, computed_hash: str | None) -> bool:
        """Check one row. `computed_hash` is None when the stored fields cannot form a body at all."""
        if self.first_broken_seq is not None:
            return False
        if seq != self.seq + 1:
            named = seq if isinstance(seq, int) else self.seq + 1
            self.fail(named, f"is out of order: number {self.seq + 1} is missing before it")
        elif prev_hash != self.hash:
            self.fail(seq, "does not link to the one before it")
        elif computed_hash != stored_hash:
            self.fail(seq, CHANGED)
        else:
            self.seq, self.hash = seq, stored_hash
        self._stumbled = self.first_broken_seq is not None
        return not self._stumbled

    def leap(self, seqs: range, prev_hash: str | None, last_hash: str | None) -> bool:
        """Pass over rows that were checked among themselves, if they come next. Otherwise nothing changes."""
        if self.first_broken_seq is not None or (seqs[0], prev_hash) != (self.seq + 1, self.hash) or not last_hash:
            return False
        self.seq, self.hash = seqs[-1], last_hash
        return True

    def expect_end(self, seq: int) -> None:
        """The hash rule alone accepts a cut tail, so compare the end with one recorded elsewhere."""
        if self.first_broken_seq is not None:
            return
        if self.seq < seq:
            self.fail(self.seq + 1, f"is missing: the chain should run through {seq}")
        elif self.seq > seq:
            self.fail(seq + 1, "was added outside Veritally: nothing records it")

    def fail(self, seq: int, cause: str) -> None:
        """Record a fault, unless one is already known at or before this row."""
        if self.first_broken_seq is None or seq < self.first_broken_seq:
            self.first_broken_seq, self.cause = seq, cause
