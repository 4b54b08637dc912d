import json
import zlib

import pytest

from tests.books import call
from tests.outside import SAMPLES
from veritally.api import feeds

SPANS = (SAMPLES / "otel_genai_spans.json").read_bytes()


def post(books, route, body):
    return books.api().post(route, body, "application/json", headers={"Content-Encoding": "deflate"})


def test_a_body_may_be_packed_with_zlib(books):
    assert post(books, "/v1/traces", zlib.compress(SPANS)).status_code == 200
    assert books.balances()["6900"] == "0.19"
    padded = json.dumps(call("1")).encode() + b" " * (3 << 20)
    assert post(books, "/v1/usage", zlib.compress(padded)).json()["posted_total"] == "1.00"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (zlib.compress(b" " * (3 << 20)), 413),
        (SPANS, 400),
        (zlib.compress(SPANS)[:-2], 400),
        (zlib.compress(SPANS) * 2, 400),
    ],
    ids=["too large", "not packed", "cut short", "with more after it"],
)
def test_a_bad_zlib_body_is_refused(books, monkeypatch, body, status):
    monkeypatch.setattr(feeds, "MAX_TRACES_BYTES", 1 << 20)
    assert (post(books, "/v1/traces", body).status_code, books.usage()) == (status, [])
