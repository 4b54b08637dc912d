"""An application's own decisions on the chain, and the policy version that each row names."""

import hashlib
import json

import pytest
import rfc8785

from ledger.attribution import add_rule
from tests.books import Books, at_once, call, run, run_json, sql
from tests.outside import check_chain
from veritally.core.hashing import DECISION_FIELDS
from veritally.decisions.applications import record_decisions
from veritally.gate.policy import set_budget
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE

LOAN = {
    "agent": "underwriter",
    "action": "loan.review",
    "model": "gpt-5",
    "inputs": {"amount": "1200.50", "é€😀": [1, 2.5, 1e-7, -0.0, 1e15, 2**53 - 1, None, True]},
    "sources": ["policy.pdf"],
    "outputs": {"grade": "B"},
    "confidence": 0.93,
    "decision": "approve",
    "decisionReason": "Income covers it",
}


def post(api, body, **headers):
    return api.post("/v1/decisions", body if isinstance(body, str) else json.dumps(body), "text/plain", headers=headers)


def row_hash(row):
    preimage = b"vaspera-mesh-ledger-v2\n" + rfc8785.dumps({name: row[name] for name in DECISION_FIELDS})
    return hashlib.sha256(preimage).hexdigest()


def test_a_decision_joins_the_chain_as_it_was_sent(books):
    response = post(books.api("ingest"), LOAN)
    row, (*_, before, stored) = response.json(), books.chain("decisions")
    assert response.status_code == 201
    assert {name: row[name] for name in LOAN} == LOAN
    assert (row["seq"], row["prevHash"]) == (before["seq"] + 1, before["rowHash"])
    assert (row["chainId"], row["policyVersion"]) == (books.tenant.chain_id, "0")
    assert row["rowHash"] == stored["rowHash"] == row_hash(row)
    books.send(call("1"))
    assert books.verify()["valid"]


@pytest.mark.needs("node", "shared")
def test_the_outside_verifier_accepts_application_rows(books, tmp_path):
    post(books.api(), [LOAN, {"agent": "a\u2028", "action": "nul\x00 and \ud800"}])
    (tmp_path / "chain").write_bytes(books.export("decisions"))
    assert check_chain("decisions", tmp_path / "chain")["valid"]


def test_the_parent_content_and_telemetry_are_outside_the_hash(books):
    api, unhashed = books.api(), {"id": "a", "parent": 1, "content": "s3://x/y.enc", "telemetry": {"ms": 12.5}}
    row = post(api, LOAN | unhashed).json()
    assert {name: row[name] for name in unhashed} == unhashed
    assert row["rowHash"] == row_hash(row)
    assert b"s3://" not in books.export("decisions")
    sql("UPDATE decisions_decisionnote SET parent = NULL, content = 'erased', telemetry = NULL")
    changed = api.get(f"/v1/decisions/{row['seq']}").json()
    assert (changed["content"], changed["rowHash"], books.verify()["valid"]) == ("erased", row["rowHash"], True)


def test_an_application_cannot_take_our_prefix_however_it_is_disguised(books):
    api, before = books.api(), books.decisions()
    for action in (
        "veritally.gate.approve", "Veritally.gate", " VERITALLY.usage", "veri tally .usage", "\u200bveritally.x",
        "ｖｅｒｉｔａｌｌｙ．x", "v\u0435rit\u0430lly.x", "véritally.x", "\u3164veritally.x", "\x00veritally.x",
    ):  # fmt: skip
        assert "reserved" in post(api, LOAN | {"action": action}).json()["error"]["message"], action
    assert books.decisions() == before
    for action in ("veritally", "review.veritally.export", "одобрение.кредита"):
        assert post(api, LOAN | {"action": action}).status_code == 201


def test_outputs_shaped_like_ours_commit_and_change_nothing(books):
    forged = {"commits": {"ledger": {"first": 1, "last": 9, "sha256": "0"}}, "state": {"setting currency": "EUR"}}
    assert post(books.api(), {"agent": "command line", "action": "usage", "outputs": forged}).status_code == 201
    books.send(call("1"))
    assert books.verify()["valid"]


def test_what_cannot_be_hashed_as_sent_is_refused_with_the_whole_request(books):
    api, before = books.api(), books.decisions()
    for fields, status, cause in (
        ('"inputs": {"n": [9007199254740992]}', 400, "past 2^53"),
        ('"inputs": -1e20', 400, "past 2^53"),
        ('"inputs": 1e999999999', 400, "past 2^53"),
        ('"outputs": 0.12345678901234567890', 400, "more digits"),
        ('"outputs": 1e-999', 400, "more digits"),
        ('"confidence": NaN', 400, "not a JSON number"),
        ('"confidence": "high"', 400, "must be a number"),
        ('"inputs": {"\\u0000": 1, "\\ud800": 2}', 400, "two of its keys"),
        ('"inputs": ' + "[" * 33 + "]" * 33, 400, "32 levels"),
        ('"inputs": ' + "[" * 5000 + "]" * 5000, 413, "nested too deeply"),
        (f'"telemetry": "{"x" * 66_000}"', 413, "over 64 KB"),
        ('"seq": 9', 400, "the server sets it"),
        ('"createdAt": "2020-01-01"', 400, "the server sets it"),
        ('"reason": "x"', 400, "not known here"),
        ('"model": 5', 400, "must be text"),
        ('"agent": " "', 400, "is required"),
        ('"parent": 99', 400, "no earlier decision 99"),
        ('"parent": true', 400, "seq of an earlier"),
    ):
        response = post(api, f'[{json.dumps(LOAN)}, {{"agent": "a", "action": "b", {fields}}}]')
        assert (response.status_code, cause in response.json()["error"]["message"]) == (status, True), fields[:40]
    assert [post(api, body).status_code for body in ([], [5], {"agent": "a"}, [LOAN] * 1001)] == [400, 400, 400, 413]
    assert books.decisions() == before


def test_a_retry_adds_nothing_and_a_reused_id_is_refused(books):
    api = books.api()
    first, again = (post(api, LOAN | {"id": "a", "telemetry": attempt}) for attempt in (1, 2))
    assert (first.status_code, again.status_code, first.json()) == (201, 200, again.json())
    assert post(api, LOAN | {"id": "a", "decision": "deny"}).json()["error"]["code"] == "key_reused"
    batches = [post(api, [LOAN, LOAN, LOAN | {"id": "a"}], idempotency_key="k").json()["results"] for _ in range(2)]
    seq = first.json()["seq"]
    assert [[row["seq"] for row in batch] for batch in batches] == [[seq + 1, seq + 2, seq]] * 2
    assert post(Books("other").api(), LOAN | {"id": "a", "decision": "deny"}).status_code == 201


def test_concurrent_senders_leave_one_dense_chain_with_each_id_once(books):
    def send(number):
        item = {"agent": "a", "action": "b", "id": str(number % 4)}
        return lambda: record_decisions(books.tenant, COMMAND_LINE, items=[item])[1]

    assert sum(at_once(*map(send, range(12)))) == 4
    assert (books.decisions(), books.verify()["valid"]) == (5, True)


def test_paging_walks_the_whole_chain_and_filters_by_action(books):
    api, rows, address = books.api(), [], "/v1/decisions?limit=2"
    post(api, [LOAN] * 3)
    while address:
        page = api.get(address).json()
        rows, address = rows + page["results"], page["next"]
    assert [row_hash(row) for row in rows] == [row["rowHash"] for row in books.chain("decisions")]
    assert [row["seq"] for row in api.get("/v1/decisions?action=loan.review&after=3").json()["results"]] == [4, 5]
    assert Books("other").api().get("/v1/decisions/5").status_code == 404


def test_each_row_names_the_policy_in_force_and_any_version_can_be_read(books):
    api, browser = books.api(), books.browser("viewer")
    set_budget(books.tenant, COMMAND_LINE, scope="agent", name="<b>bot", amount="1234.50")
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {"agent": "bot"}))
    assert post(api, LOAN).json()["policyVersion"] == "2"
    set_budget(books.tenant, COMMAND_LINE, scope="agent", name="<b>bot", amount="7")

    versions = [api.get(f"/v1/policies/{number}").json() for number in range(4)]
    assert [[b["amount"] for b in v["gate"]["budgets"]] for v in versions] == [[], ["1234.50"], ["1234.50"], ["7.00"]]
    assert [len(version["rules"]) for version in versions] == [0, 0, 1, 1]
    assert [row["version"] for row in api.get("/v1/policies").json()["results"]] == [1, 2, 3]
    assert run_json("policy", 2) == versions[2]
    assert "Budget for agent <b>bot: 7.00" in run("policy").stdout
    page = browser.get(books.base + "policy/2").text
    assert all(text in page for text in ("1,234.50", "&lt;b&gt;bot", "Bots", "No longer in force"))
    assert api.get("/v1/policies/4").status_code == browser.get(books.base + "policy/4").status_code == 404
