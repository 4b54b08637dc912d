"""Which of LiteLLM's requests are charges, and what its ids are worth.

A batch, a background response or a video is charged on the poll that finds it finished. Any other fetch of a stored
result repeats the tokens of the call that made it, and older versions log that call's cost again too.
"""

import re
from functools import lru_cache
from typing import Any

from veritally.formats.charges import NO_CHARGE, Charge, Skipped, make_charge
from veritally.formats.columns import CellError, Cells, Columns

CALL = "call"
"""A key of a charge's detail, which helps to match it and is not stored with the usage. Its values follow."""
STARTED = "started"
"""The charge's instant is when the call began, whichever log it comes from."""
RESPONSE = "response"
"""The same, for a call that may be logged elsewhere as a job."""
JOB = "job"
"""The whole cost of a job, which each poll may log again on any day and for any caller."""
FETCH = "fetch"
"""A fetch with a cost, kept under FETCHED. It is a charge only if the call that it fetches was logged with none."""
FETCHED = "fetched"
ONLY_STARTED = {CALL: STARTED}

BATCH, BACKGROUND, VIDEO = JOB_SUFFIXES = "_batch_cost", "_background_cost", "_video_cost"
"""Spend logs add one to a job's id. The callback does not."""
NOT_A_CALL = "a request that only fetches, lists, cancels or deletes"

_READING = re.compile(r"a?(.*_)?(get|retrieve|list|cancel|delete|status|content)(_.*)?")
_POLLS = {
    "retrieve_batch": BATCH, "video_status": VIDEO, "video_retrieve": VIDEO, "video_retrieve_job": VIDEO,
    "get_responses": BACKGROUND, "get_interaction": BACKGROUND,
}  # fmt: skip


def unmarked(detail: dict[str, Any] | None) -> dict[str, Any] | None:
    if not detail or CALL not in detail:
        return detail
    return {name: value for name, value in detail.items() if name != CALL} or None


@lru_cache(maxsize=256)
def _purpose(call_type: str) -> tuple[bool, str | None]:
    """Whether it only reads, and the suffix of the job that it may settle. An `a` in front is the async form."""
    reads = bool(_READING.fullmatch(call_type)) and "generate_content" not in call_type
    return reads, _POLLS.get(call_type.removeprefix("a"))


class Requests:
    def __init__(self, columns: Columns) -> None:
        self._findings = columns.findings
        self._call_type, self._response = columns.text("call_type", blank="none"), columns.nested("response")

    def judged(self, charge: Charge, cells: Cells, metadata: Any) -> Charge | Skipped:
        call_type, id = self._call_type(cells) or "", charge.identity or ""
        reads, suffix = _purpose(call_type)
        if id.endswith(JOB_SUFFIXES):
            return _marked(charge, JOB) if charge.nanos != 0 else Skipped(NOT_A_CALL, charge.day)
        if not reads or id.endswith("_guardrail_cost"):
            return _marked(charge, RESPONSE if call_type.endswith("responses") else STARTED)
        # A background response's free reads have its tokens, so only a cost marks the read that settles it.
        if suffix is None or charge.nanos == 0 or (charge.nanos is None and suffix != BATCH):
            return Skipped(NOT_A_CALL, charge.day)
        if suffix != BACKGROUND or self._is_background(cells, metadata):
            return _marked(charge._replace(identity=id + suffix if id else None), JOB)
        self._findings.note(
            "fetched_again",
            "Fetching a stored response is logged with its cost again, which is not booked. The exception is a "
            "background response that the log shows to be one, or whose own call it has under that id at no cost.",
        )
        return charge._replace(nanos=0, detail={CALL: FETCH, FETCHED: charge.nanos, NO_CHARGE: NOT_A_CALL})

    def _is_background(self, cells: Cells, metadata: Any) -> bool:
        if isinstance(metadata, dict) and metadata.get("internal_call_origin") == "background_response_cost_poll":
            return True
        try:
            response = self._response(cells)
        except CellError:  # Logs cut long replies short.
            return False
        return isinstance(response, dict) and response.get("background") is True


def _marked(charge: Charge, kind: str) -> Charge:
    plain = kind == STARTED and not charge.detail
    return make_charge((*charge[:-1], ONLY_STARTED if plain else (charge.detail or {}) | {CALL: kind}))
