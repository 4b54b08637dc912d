"""Limits, lowered so that a small input passes them. benchmarks/limits.py passes the real ones under a memory cap."""

import json

import pytest

from benchmarks.limits import nested, sheet_with, spans
from ledger import attribution
from tests.books import call, run
from veritally.core.errors import Refused, TooLarge
from veritally.formats import size_limits
from veritally.formats.readers import json_records
from veritally.ingest import live
from veritally.ingest.files import uploads
from veritally.pricing import terms
from veritally.pulls import services as pulls
from veritally.tenants.roles import COMMAND_LINE


@pytest.fixture
def few_values(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_VALUES", 100)


def test_json_is_refused_for_its_count_of_values_and_not_for_commas_in_its_text(books, few_values, monkeypatch):
    api = books.api()
    refused = api.post("/v1/usage", call("1", tags=[0] * 100), "application/json")
    assert (refused.status_code, "at most 100 values" in refused.text) == (413, True)
    assert api.post("/v1/usage", call("1", note='",[{\\' * 100), "application/json").status_code == 200

    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 4000)  # So that these files are streamed.
    with pytest.raises(TooLarge, match="at most 100 values"):
        books.load(json.dumps([call("1", tags=[0] * 200)]), feed="file")
    assert books.load(json.dumps([call("1", "2026-06-02")] * 50), feed="file")["accepted"] == 50


def test_protobuf_is_refused_for_its_count_of_parts_and_not_for_its_length(books, few_values):
    def post(body):
        return books.api().post("/v1/traces", body, "application/x-protobuf").status_code

    long_span = nested(2, nested(5, b"name" * 100) + b"\x30\x01" + b"\x39" + bytes(8) + nested(13, b"\x35" + bytes(4)))
    assert post(spans(long_span * 3)) == 200
    assert post(spans(nested(2, nested(13, b"") * 101))) == 413
    assert [post(damaged) for damaged in (spans(long_span)[:-9], b"\xff" * 300, b"\x0b" * 300)] == [400] * 3


def test_spans_are_counted_before_they_are_read(books, monkeypatch):
    monkeypatch.setattr(live, "MAX_SPANS", 2)
    as_json = {"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}] * 3}
    for body, kind in ((as_json, "application/json"), (spans(nested(2, b"") * 3), "application/x-protobuf")):
        assert b"at most 2 spans" in books.api().post("/v1/traces", body, kind).content


@pytest.mark.parametrize("row", [b"<c/>" * 600_000, b"<c><v>" + b"1" * (17 << 20) + b"</v></c>"], ids=["cells", "text"])
def test_a_workbooks_huge_row_is_refused_before_it_is_parsed(books, row):
    with pytest.raises(TooLarge, match="A row of the workbook"):
        books.load(sheet_with([row]))


def test_a_long_list_of_targets_is_refused_unread(books):
    body = {"from": "6900", "to": [{}] * 501, "reason": "Mine"}
    assert "takes at most 500" in books.api().post("/v1/adjustments", body, "application/json").text


def test_a_tenant_has_only_so_many_rules_prices_pulls_and_open_uploads(books, monkeypatch):
    limits = {attribution: "MAX_RULES", terms: "MAX_TERMS", pulls: "MAX_PULLS", uploads: "MAX_OPEN_UPLOADS"}
    for module, name in limits.items():
        monkeypatch.setattr(module, name, 1)
    member = books.member("admin")
    for add in (
        lambda n: books.term("rate", f"2026-0{n}-01", currency="EUR", rate="1.1"),
        lambda n: pulls.set_pull(
            books.tenant, COMMAND_LINE, provider="openai", key="x" * 9, since="2026-01-01", feed=n
        ),
        lambda n: uploads.start_upload(books.tenant, member.actor, user=member.user, files=[(n, [b""])]),
    ):
        add("1")
        with pytest.raises(Refused, match=r"at most 1 |1 uploads"):
            add("2")
    added = [run("rule", "add", name, "--account", "6000", "--agent", name) for name in "ab"]
    assert (added[0].exit_code, "at most 1 rules" in added[1].stderr) == (0, True)
