"""Sharing out work that only reads between this process and others, so that every core has some."""

import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from veritally import scratch
from veritally.chains import engine
from veritally.chains.processes import InThisProcess, cores, other_processes

T = TypeVar("T")
Item = TypeVar("Item")

_MOST_HELPERS = 3
"""Each takes 60 MB."""
_AHEAD = 3


class Helpers:
    """They see what is committed when they ask, and not the caller's snapshot. With none, the caller does it all."""

    def __init__(self, pool: Executor | None = None, size: int = 0, folder: Path = Path()) -> None:
        self._pool, self._size = pool or InThisProcess(), size
        self._new_paths, self._spare_paths = (folder / str(number) for number in count()), list[Path]()
        self._jobs: list[Future[Any]] = [self._pool.submit(int) for _ in range(size)]
        """Until these are done, a helper is still starting or has a long job, and is given nothing to wait for."""

    def begin(self, job: Callable[[], T]) -> Callable[[], T]:
        """Gives a function that waits for the result."""
        if not self._size:
            return job
        self._jobs.append(self._pool.submit(job))
        return self._jobs[-1].result

    def each(self, work: Callable[[Item], T], items: Iterable[Item]) -> Generator[T, None, None]:
        """The results in order. Sooner than wait for a helper's, this process works on a later item."""
        coming = deque[tuple[Future[None] | None, Callable[[], T]]]()
        for item in items:
            while coming and (_is_done(coming[0][0]) or len(coming) > _AHEAD * (self._size + 1)):
                yield coming.popleft()[1]()
            free = self._size - sum(not job.done() for job in self._jobs)
            if sum(not _is_done(sent) for sent, _ in coming) < _AHEAD * free:
                path = self._spare_paths.pop() if self._spare_paths else next(self._new_paths)
                sent = self._pool.submit(_leave, path, work, item)
                coming.append((sent, partial(self._collect, sent, path)))
            else:
                coming.append((None, [work(item)].pop))
        while coming:
            yield coming.popleft()[1]()

    def _collect(self, sent: Future[None], path: Path) -> Any:
        sent.result()
        self._spare_paths.append(path)
        with path.open("rb") as file:
            return pickle.load(file)


def _is_done(sent: Future[None] | None) -> bool:
    return sent is None or sent.done()


def _leave(path: Path, work: Callable[[Item], Any], item: Item) -> None:
    """Through a pipe, a large result would keep the helper waiting for the other's turns."""
    path.touch()
    with path.open("r+b") as file:  # Writing over the last result costs less than making room for it.
        pickle.dump(work(item), file)


@contextmanager
def helpers() -> Iterator[Helpers]:
    """Meanwhile the caller's own connection keeps few pages too, as it reads each of them once."""
    size = min(cores() - 1, _MOST_HELPERS)
    with (
        engine.sparing_memory(),
        scratch.folder(Path(tempfile.gettempdir())) as folder,
        other_processes(size, engine.spare_memory) as pool,
    ):
        yield Helpers() if isinstance(pool, InThisProcess) else Helpers(pool, size, folder)
