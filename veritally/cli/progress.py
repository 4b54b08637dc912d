"""Showing how far a long command has come."""

import sys
from contextlib import ExitStack

import click

from veritally.core.text import printable


class ProgressBars(ExitStack):
    """One bar on standard error for each step of the work."""

    _step = ""

    def __call__(self, step: str, done: int, total: int) -> None:
        if step != self._step:
            self.close()
            bar = click.progressbar(length=total or 1, label=printable(step), file=sys.stderr, width=0)
            self._step, self._bar = step, self.enter_context(bar)
        self._bar.update((done if total else 1) - self._bar.pos)
