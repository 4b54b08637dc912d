"""OpenRouter's activity CSV: one row per request.

`cost_total` is all that OpenRouter bills. `cost_cache` is already inside it, and
`byok_usage_inference` is billed by the user's own vendor account.
"""

from collections.abc import Set
from datetime import UTC

from veritally.core.errors import Note
from veritally.core.money import nanos_text
from veritally.formats.charges import Charge, Findings
from veritally.formats.columns import Cells, Columns
from veritally.formats.counting import Style, note_unread, row_counter
from veritally.formats.dates import day_and_instant
from veritally.formats.format import RowReader, TableFormat, priced, required_moment

_STYLE = Style()


class BilledElsewhere:
    """Keeps a note of what other vendors bill for the calls that a gateway made with the customer's own keys."""

    def __init__(self, findings: Findings) -> None:
        self._notes, self._nanos = findings.notes, 0
        self._note: Note | None = None

    def add(self, nanos: int) -> None:
        if not nanos:
            return
        self._nanos += nanos
        if self._note in self._notes:
            self._notes.remove(self._note)
        self._note = Note(
            "billed_elsewhere",
            f"Some calls used your own key with another vendor, who bills {nanos_text(self._nanos)} USD for them. "
            "That is not booked here: import that vendor's own file.",
        )
        self._notes.append(self._note)


def _claims(keys: Set[str]) -> bool:
    return len(keys & {"generationid", "createdat", "costtotal", "modelpermaslug"}) >= 2


def _reader(columns: Columns) -> RowReader:
    columns.require("created_at")
    columns.require("cost_total")
    read_id, read_created = columns.id("generation_id"), required_moment(columns, "created_at")
    read_cost, read_byok = columns.amount("cost_total"), columns.amount("byok_usage_inference")
    count, elsewhere = row_counter(columns, _STYLE), BilledElsewhere(columns.findings)
    read_input, read_output = columns.count("tokens_prompt"), columns.count("tokens_completion")
    model = columns.text("model_permaslug", "model")
    key, app, user, variant = map(columns.text, ("api_key_name", "app_name", "user", "variant"))

    def read(line: int, cells: Cells) -> Charge:
        day, at = day_and_instant(read_created(cells), UTC, columns.conventions.zone)
        code, nanos = priced(read_cost(cells), "USD", "USD")
        upstream, detail = (read_byok(cells) or (0,))[0], None
        tokens_in, tokens_out = read_input(cells), read_output(cells)
        elsewhere.add(upstream)
        if nanos is None and ((variant(cells) or "").lower() == "free" or upstream):
            nanos = 0
        elif nanos is None and (tokens_in or tokens_out):
            note_unread(columns.findings, counts := count(cells), _STYLE)
            tokens_in, tokens_out, detail = counts.input, counts.output, counts.detail()
        return Charge(
            line, day, at, read_id(cells), False, "openrouter", model(cells), key(cells) or app(cells),
            user(cells), None, code, nanos, tokens_in, tokens_out, detail=detail,
        )  # fmt: skip

    return read


FORMAT = TableFormat("openrouter", "OpenRouter activity export", "openrouter", _claims, _reader)
