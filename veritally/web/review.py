"""The close page's list of what one person did alone."""

from typing import Any

from veritally.closing.review import acted_alone, always_single_person
from veritally.web.filters import whole
from veritally.web.pages import PageContext

MAX_ACTS = 100


def review_context(page: PageContext, month: str) -> dict[str, Any]:
    acts = acted_alone(page.reader.whole_books, month)
    review = {"acts": acts, "count": len(acts), "quiet": always_single_person(page.reader.whole_books)}
    if len(acts) <= MAX_ACTS or page.choice("alone", {"all"}, ""):
        return review
    largest = sorted(acts, key=lambda act: (act.cents != 0 and not act.foreign, -abs(act.cents)))[:MAX_ACTS]
    return review | {"acts": largest, "all_url": page.url("close", filters=whole(month), alone="all")}
