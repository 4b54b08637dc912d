"""The index of the log's search: the words in each run of rows. A search reads only the runs that have its words."""

import re
from itertools import pairwise

from django.db.models import Max, Q

from veritally.chains import engine
from veritally.chains.models import DECISIONS
from veritally.chains.writer import head_seq, read_heads
from veritally.decisions.models import Decision, DecisionWords
from veritally.tenants.models import Tenant

RUN_ROWS = 250
_RUNS_AT_ONCE = 400
_MAX_RANGES, _MAX_WORDS = 100, 8
_BREAKS = str.maketrans(dict.fromkeys('"\\{}[],', " "))
_HASH = re.compile("([0-9a-f]{16})[0-9a-f]{16,}")
_FROM_A_HASH = re.compile("([0-9a-f]{8})[0-9a-f].*")


def index_words(tenant: Tenant) -> None:
    """Take the index further. Rows after its end are searched one by one, so it may lag."""
    done = DecisionWords.of(tenant).aggregate(seq=Max("last", default=0))["seq"]
    for last in range(done + RUN_ROWS, head_seq(read_heads(tenant), DECISIONS) + 1, RUN_ROWS)[:_RUNS_AT_ONCE]:
        rows = Decision.of(tenant).filter(seq__range=(last - RUN_ROWS + 1, last)).values_list("body", "row_hash")
        text = " ".join(_words(" ".join(str(part) for row in rows for part in row)))
        # Hashes would be most of it, and are looked for by their start.
        run = DecisionWords(tenant=tenant, first=last - RUN_ROWS + 1, last=last, words=_HASH.sub(r"\1", text))
        with engine.unless_busy():
            DecisionWords.all_tenants.bulk_create([run], ignore_conflicts=True)
            continue
        return


def may_contain(tenant: Tenant, text: str) -> Q:
    """Selects every row that has this text, and some that do not."""
    runs = DecisionWords.of(tenant)
    done = runs.aggregate(seq=Max("last", default=0))["seq"]
    words = {_FROM_A_HASH.sub(r"\1", word) for word in _words(text)}
    wanted = (Q(words__contains=word) for word in sorted(words, key=len)[-_MAX_WORDS:])
    found = [*runs.filter(*wanted, last__lte=done).order_by("last").values_list("first", "last"), (done + 1, 1 << 62)]
    # Across all but the widest gaps, runs are joined, which keeps the query short.
    gaps = [(last, first) for (_, last), (first, _) in pairwise(found) if first > last + 1]
    edges = [seq for gap in sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[:_MAX_RANGES]) for seq in gap]
    bounds = [found[0][0], *edges, found[-1][1]]
    return Q(*map(Decision.numbered, bounds[::2], bounds[1::2]), _connector=Q.OR)


def _words(text: str) -> set[str]:
    return set(text.casefold().translate(_BREAKS).split())
