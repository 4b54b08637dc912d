"""OpenAI's usage CSV and Usage API pages: token counts per bucket, with no money.

Cached tokens and cache writes are inside `input_tokens`.
"""

from collections.abc import Set

from veritally.core.hashing import fingerprint
from veritally.formats import tokens
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns
from veritally.formats.counting import Style, note_unread, row_counter
from veritally.formats.format import RowReader, TableFormat
from veritally.formats.vendors.openai_buckets import TIMES, period_reader

_STYLE = Style(uncached_media=True)


def _claims(keys: Set[str]) -> bool:
    own = {"nummodelrequests", "inputcachedtokens", "inputuncachedtokens"}
    counted = keys & own or ("inputtokens" in keys and keys & {"projectid", "starttimeiso", "batch"})
    return bool(keys & TIMES and counted) and "amountvalue" not in keys


def _reader(columns: Columns) -> RowReader:
    period, count, batch = period_reader(columns), row_counter(columns, _STYLE), columns.flag("batch")
    requests, batch_at = columns.count("num_model_requests"), columns.find("batch")
    read_input = columns.count("input_tokens")
    project_id, project_name, user_id, email, key, model, service_tier = map(
        columns.text, ("project_id", "project_name", "user_id", "user_email", "api_key_id", "model", "service_tier")
    )
    if columns.find("input_tokens") is not None:
        if columns.find("output_tokens") is None:
            columns.findings.note("column_missing", "It has no output_tokens column, so only input is priced.")
        if columns.find("input_cached_tokens", "input_uncached_tokens") is None:
            columns.findings.note(
                "column_missing", "It does not say which tokens were cached, so all input is priced as uncached."
            )

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at, when = period(cells)
        counts = count(cells)
        counted = counts.input or counts.output or counts.parts
        if not (counted or counts.unread or requests(cells)):
            return Skipped("a day without usage", day)
        note_unread(columns.findings, counts, _STYLE)
        tier = "batch" if batch(cells) else tokens.tier_named(service_tier(cells))
        # Unless the export is grouped by it, `batch` is null.
        if counts.input and not tier and (batch_at is None or not cells[batch_at].strip()):
            columns.findings.note(
                "column_missing", "It does not say which usage was batched, so none is priced at the batch discount."
            )
        total, output = (counts.input, counts.output) if counted or read_input(cells) is not None else (None, None)
        project, user = project_name(cells) or project_id(cells), email(cells) or user_id(cells)
        # Completions, embeddings and the rest are exported apart, but never share a model.
        identity = fingerprint(when, model(cells), tier, project_id(cells) or project, key(cells), user_id(cells))
        return Charge(
            line, day, at, identity, True, "openai", model(cells), key(cells) or project, user or project, None,
            "USD", None, total, output, f"{tier or 'standard'} tokens", detail=counts.detail(tier),
        )  # fmt: skip

    return read


FORMAT = TableFormat("openai-usage", "OpenAI token usage", "openai-usage", _claims, _reader)
