import json

import jsonschema
import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client

from tests.books import Books, call, run_json, sql
from veritally.api.books import KeylessThrottle


def post(api, path, body, **headers):
    return api.post(
        path, body if isinstance(body, str | bytes) else json.dumps(body), "application/json", headers=headers
    )


def test_a_json_number_never_passes_through_a_float(books):
    result = post(
        books.api("ingest"), "/v1/usage", '{"date": "2026-06-01", "cost": 123456789.004999999, "prompt": "x"}'
    ).json()
    assert (result["exact_total"], result["posted_total"]) == ("123456789.004999999", "123456789.00")
    assert result["notes"] == ['Fields not used: "prompt".']


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ([call("1"), call("abc")], 400, 'Item 2, field "cost": "abc" is not an amount'),
        ('{"date": "2026-06-01", "cost": NaN}', 400, "not an amount"),
        ('{"date": "2026-06-01", "cost": 1e999999}', 400, '"cost"'),
        ('{"date": "2026-06-01", "cost": 1e99999999999999999999}', 413, "too many digits"),
        (call(True), 400, "text or a number"),
        (call("1,234"), 400, "two ways"),
        (call("1", agent={"a": 1}), 400, '"agent"'),
        (call("1", input_tokens=-1), 400, "tokens"),
        (call("1", currency="dollars"), 400, "three-letter"),
        ({"cost": "1"}, 400, "missing"),
        ([call("1"), 5], 400, "Item 2: it must be a JSON object"),
        ("", 400, "not valid JSON"),
        ('{"date": "2026-06-01",\n "cost": }', 400, "Line 2, column 10"),
        (b'{"agent": "\xe9"}', 400, "UTF-8"),
        pytest.param("[" * 100_000, 413, "nested", id="nesting"),
        pytest.param([{}] * 10_001, 413, "10,000 items", id="items"),
    ],
)
def test_bad_usage_is_refused_whole_in_the_one_error_shape(books, body, status, cause):
    response = post(books.api(), "/v1/usage", body)
    error = response.json()["error"]
    assert (response.status_code, sorted(error), books.decisions()) == (status, ["code", "details", "message"], 2)
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("get", "/v1/nothing", None, 404),
        ("get", "/v1/requests/7", None, 404),
        ("delete", "/v1/entries", None, 405),
        ("post", "/v1/balances", {}, 405),
        ("get", "/v1/entries?limit=5000", None, 400),
        ("get", "/v1/entries?agnet=bot", None, 400),
        ("get", "/v1/entries?account=7777", None, 400),
        ("get", "/v1/balances?from=%00", None, 400),
        ("post", "/v1/adjustments", [], 400),
        ("post", "/v1/adjustments", {"from": "6900", "to": "6000", "reason": "x", "agnet": "bot"}, 400),
        ("post", "/v1/adjustments", {"from": "6900", "to": [{}], "reason": "x"}, 400),
        ("post", "/v1/adjustments", {"from": "6900", "to": "6000", "reason": " "}, 400),
        ("post", "/v1/adjustments", {"from": "6900", "to": "6000", "reason": "x", "amount": 5}, 409),
    ],
)
def test_every_other_error_has_that_shape_too(books, method, path, body, status):
    books.send(call("1"))
    response = books.api().generic(method, path, "" if body is None else json.dumps(body), "application/json")
    assert (response.status_code, sorted(response.json()["error"])) == (status, ["code", "details", "message"])


def test_entries_page_by_key_and_are_the_rows_of_the_export(books):
    books.send(*(call(f"{number}.5", agent=f"a{number}") for number in range(5)))
    api, path, rows = books.api("viewer"), "/v1/entries?limit=2", []
    while path:
        page = json.loads(api.get(path).content, parse_float=str)
        rows, path = rows + page["results"], page["next"]
    assert rows == [row | {"provider": "openai", "decision": 2} for row in books.chain("ledger")]
    assert [row["seq"] for row in api.get("/v1/entries?agent=a3").json()["results"]] == [4]


def test_an_idempotency_key_makes_a_retried_reclassification_harmless(books):
    books.send(call("10"))
    api, body = (
        books.api("preparer"),
        '{"from": 6900, "to": ["6000=60%", "5100=40%"], "amount": 2.50, "reason": "Shared"}',
    )
    first, again = (post(api, "/v1/adjustments", body, idempotency_key="k") for _ in range(2))
    assert (first.status_code, first.json(), books.balances()["6000"]) == (201, again.json(), "1.50")


def test_verify_answers_as_the_command_does_and_needs_a_key_without_a_demo(books, monkeypatch):
    books.send(call("1"))
    assert books.api("viewer").get("/v1/verify").json() == run_json("verify")
    assert Client().get("/v1/verify").status_code == 401
    Books("demo", is_demo=True)
    monkeypatch.setattr(KeylessThrottle, "rate", "1/min")
    assert Client().get("/v1/verify").json()["entries_checked"] == 0
    assert Client().get("/v1/verify").status_code == 429
    assert Client().get("/v1/verify", headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_a_write_that_cannot_record_its_decision_posts_nothing(books):
    api = books.api()
    sql("ALTER TABLE decisions_decision RENAME TO elsewhere")
    api.raise_request_exception = False
    response = post(api, "/v1/usage", call("1"))
    assert (response.status_code, response.json()["error"]["code"], books.balances()) == (503, "unavailable", {})
    assert not connection.in_atomic_block


def test_real_answers_fit_the_openapi_schema(books, tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yml")
    api, schema = books.api(), Client().get("/v1/openapi.json").json()

    def strict(node):
        """OpenAPI 3.0's `nullable` in JSON Schema's terms."""
        if not isinstance(node, dict):
            return node
        node = {key: strict(value) for key, value in node.items()}
        return node | {"type": [node["type"], "null"]} if node.get("nullable") is True else node

    books.use_gate()
    calls = [
        ("post", "/v1/gate", {"agent": "a", "model": "m", "estimate": 1}),
        ("post", "/v1/gate/{seq}/release", None),
        ("post", "/v1/decisions", {"agent": "a", "action": "b", "confidence": 0.5}),
        ("post", "/v1/usage", [call("10", id="a", input_tokens=5), {"date": "2026-06-01", "cost": 1}]),
        ("post", "/v1/adjustments", {"from": "6900", "to": "6000", "reason": "x"}),
        ("post", "/v1/requests/{seq}/reverse", {"reason": "y"}),
        ("post", "/v1/requests/{seq}/approve", {}),
        ("post", "/v1/batches", {"erp": "netsuite"}),
        *(("get", path, None) for path, methods in schema["paths"].items() if "get" in methods),
        ("post", "/v1/months/{month}/run", {}),
        ("post", "/v1/months/{month}/close", {"waive": "Known"}),
        ("post", "/v1/batches/{seq}/withdraw", {"reason": "z"}),
    ]
    for method, path, body in calls:
        response = api.generic(
            method, path.format(seq=1, month="2026-06"), json.dumps(body) if body else "", "application/json"
        )
        assert (response.status_code < 300) == ("approve" not in path), response.content
        described = schema["paths"][path][method]["responses"]
        media_type = response["Content-Type"].partition(";")[0]
        shape = described.get(str(response.status_code), described["default"])["content"][media_type]["schema"]
        if media_type == "application/json":
            jsonschema.validate(response.json(), strict(shape | {"components": schema["components"]}))
