"""The JSON Lines files from which the books can be verified. A pack holds them whole, and the API pages them."""

import base64
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from django.db.models import Max

from veritally.anchors.models import Anchor
from veritally.chains import engine
from veritally.chains.models import AppendOnly, Record, append_only_models, record_models
from veritally.core.errors import InvalidInput
from veritally.core.text import quoted
from veritally.decisions.models import Decision
from veritally.reports.writers.chain_rows import CHAINS, chain_lines
from veritally.tenants.reader import Reader

FORMAT = "veritally-evidence-1"
PAGE_LINES = 10_000
PAGE_BYTES = 4 << 20

Lines = Generator[bytes, None, None]


@dataclass(frozen=True)
class File:
    """It only ever grows at its end, so a reader who stops at a known length sees one moment."""

    lines: Callable[[int], Lines]
    """Those after the given number of them."""
    length: Callable[[], int]


def evidence_files(reader: Reader) -> dict[str, File]:
    def last_seq(model: type[AppendOnly]) -> int:
        return int(reader.of(model).aggregate(last=Max("seq"))["last"] or 0)

    found = {
        f"chains/{model.book}.jsonl": File(partial(chain_lines, reader, model.book), partial(last_seq, model))
        for model in append_only_models()
        if model.book in CHAINS
    }
    for model in record_models():
        found[f"records/{model.book}.jsonl"] = File(partial(_record_lines, reader, model), partial(last_seq, model))
    return found | {"receipts/anchors.jsonl": File(partial(_anchor_lines, reader), reader.of(Anchor).count)}


def index(reader: Reader) -> dict[str, Any]:
    """What a verifier needs to know before it reads the files."""
    head = reader.of(Decision).order_by("-seq").values_list("seq", "row_hash").first() or (0, None)
    return {
        "format": FORMAT,
        "chainId": reader.tenant.chain_id,
        "head": {"seq": head[0], "rowHash": head[1]},
        "books": {model.book: list(model.committed) for model in record_models()},
    }


def page_of_lines(reader: Reader, name: str, after: int) -> bytes:
    """At least one line, unless there is no more."""
    known, page = evidence_files(reader), bytearray()
    if name not in known:
        raise InvalidInput(f"There is no file {quoted(name)}. /v1/proof lists those there are.")
    with engine.snapshot(), closing(known[name].lines(after)) as lines:
        for number, line in enumerate(lines, 1):
            page += line
            if number >= PAGE_LINES or len(page) >= PAGE_BYTES:
                break
    return bytes(page)


def _record_lines(reader: Reader, model: type[Record], after: int) -> Lines:
    """Each record as the very bytes that were digested."""
    for page in engine.pages(model, reader.tenant, model.committed, after):
        yield from (orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in page)


def _anchor_lines(reader: Reader, after: int) -> Lines:
    for anchor in reader.of(Anchor).order_by("id")[after:].iterator(200):
        line = {"seq": anchor.decision, "rowHash": anchor.row_hash, "height": anchor.height, "header": anchor.header}
        yield orjson.dumps(line | {"receipt": base64.b64encode(anchor.receipt).decode()}) + b"\n"
