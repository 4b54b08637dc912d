"""OpenAI's usage CSV and Usage API pages: token counts per bucket, with no money.

Cached tokens and cache writes are inside `input_tokens`.
"""

from collections.abc import Set

from veritally.core.hashing import fingerprint
from veritally.formats import tokens
from veritally.formats.charges import Charge, Skipped
from veritally.formats.columns import Cells, Columns
from veritally.formats.format import RowReader, TableFormat
from veritally.formats.vendors.openai_buckets import TIMES, period_reader

_COUNTS = (
    "input_tokens", "output_tokens", "input_uncached_tokens", "input_cached_tokens", "input_cache_write_tokens",
    "input_audio_tokens", "input_cached_audio_tokens", "output_audio_tokens", "input_image_tokens",
    "output_image_tokens", "num_model_requests",
)  # fmt: skip


def _claims(keys: Set[str]) -> bool:
    own = {"nummodelrequests", "inputcachedtokens", "inputuncachedtokens"}
    counted = keys & own or ("inputtokens" in keys and keys & {"projectid", "starttimeiso", "batch"})
    return bool(keys & TIMES and counted) and "amountvalue" not in keys


def _reader(columns: Columns) -> RowReader:
    period, counts, batch = period_reader(columns), list(map(columns.count, _COUNTS)), columns.flag("batch")
    project_id, project_name, user_id, email, key, model, service_tier = map(
        columns.text, ("project_id", "project_name", "user_id", "user_email", "api_key_id", "model", "service_tier")
    )
    if columns.find("input_tokens") is not None:
        if columns.find("output_tokens") is None:
            columns.findings.note("column_missing", "It has no output_tokens column, so only input is priced.")
        elif columns.find("batch") is None:
            columns.findings.note(
                "column_missing", "It does not say which usage was batched, so none is priced at the batch discount."
            )
        if columns.find("input_cached_tokens", "input_uncached_tokens") is None:
            columns.findings.note(
                "column_missing", "It does not say which tokens were cached, so all input is priced as uncached."
            )

    def read(line: int, cells: Cells) -> Charge | Skipped:
        day, at, when = period(cells)
        values = [count(cells) for count in counts]
        if not any(values):
            return Skipped("a day without usage", day)
        total, output, uncached, cached, written, audio, cached_audio, audio_out, image, image_out, _ = values
        if total is None and uncached is not None:
            total = uncached + (cached or 0) + (written or 0)
        if cached is None and total and uncached is not None:
            cached = max(total - uncached - (written or 0), 0)
        tier = "batch" if batch(cells) else tokens.tier_named(service_tier(cells))
        detail = tokens.detail(
            tier, cache_read=max((cached or 0) - (cached_audio or 0), 0), cache_write=written, audio_input=audio,
            audio_cache_read=cached_audio, image_input=image, audio_output=audio_out, image_output=image_out,
        )  # fmt: skip
        project, user = project_name(cells) or project_id(cells), email(cells) or user_id(cells)
        # Completions, embeddings and the rest are exported apart, but never share a model.
        identity = fingerprint(when, model(cells), tier, project_id(cells) or project, key(cells), user_id(cells))
        return Charge(
            line, day, at, identity, True, "openai", model(cells), key(cells) or project, user or project, None,
            "USD", None, total, output, f"{tier or 'standard'} tokens", detail=detail,
        )  # fmt: skip

    return read


FORMAT = TableFormat("openai-usage", "OpenAI token usage", "openai-usage", _claims, _reader)
