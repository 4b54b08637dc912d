"""The official client against real servers, over both transports."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from http.client import HTTPConnection

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from adjustments import services
from tests.books import Books, call, run
from tests.outside import COMMAND, http, serving
from veritally.membership import members
from veritally.tenants.roles import COMMAND_LINE

TOOLS = {
    "verify_ledger", "balances", "spend", "segments", "record_usage", "ask_gate", "check_gate",
    "release_reservation", "propose_reclassification", "explain", "budget_against_actual", "forecast",
    "spend_by_account",
}  # fmt: skip
PROPOSAL = {"from_account": "6900", "to": ["6000"], "reason": "Mine", "amount": "1"}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


def over_stdio(*options):
    return Client(StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", *options], env=dict(os.environ)))


@asynccontextmanager
async def over_http(server, key, statuses=None, **options):
    async def note(response):
        (statuses if statuses is not None else []).append(response.status_code)

    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60, event_hooks={"response": [note]}) as web,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=web), **options) as client,
    ):
        yield client


async def answer(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def use_every_tool(client, books):
    assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
    run("budget", "set", "20000000")
    asked = [await answer(client, "ask_gate", agent="bot", model="m", estimate=x) for x in ("5", "1", "20000000")]
    assert [each["decision"] for each in asked] == ["allow", "allow", "deny"]
    usage = {"id": "a", "date": "2026-06-01", "cost": "12345678.123456789", "reservation": asked[0]["reservation"]}
    assert (await answer(client, "record_usage", calls=[usage]))["exact_total"] == "12345678.123456789"
    assert (await answer(client, "check_gate", id=1))["cost"] == "12345678.123456789"
    assert (await answer(client, "release_reservation", id=2))["status"] == "released"
    spend = await answer(client, "spend", by="agent", month="2026-06")
    assert (spend["rows"][0]["agent"], spend["total"]["net"]) == ("bot", "12345678.12")
    assert (await answer(client, "propose_reclassification", **PROPOSAL))["status"] == "pending"

    api, before = books.api("viewer"), books.decisions()
    assert "string" in await refusal(client, "record_usage", calls=[{"date": "2026-06-01", "cost": 0.1}])
    assert "string" in await refusal(client, "ask_gate", agent="bot", model="m", estimate=0.1)
    assert "agnet" in await refusal(client, "propose_reclassification", **PROPOSAL, agnet="bot")
    assert json.loads(await refusal(client, "spend", month="June"))["error"]["code"] == "invalid_input"
    assert books.decisions() == before
    assert (await answer(client, "balances"))["accounts"] == api.get("/v1/balances").json()["accounts"]
    verified = await answer(client, "verify_ledger")
    assert (verified, verified["valid"]) == (api.get("/v1/verify").json(), True)


def test_the_official_client_uses_every_tool_over_stdio(books):
    async def main():
        async with over_stdio() as client:
            await use_every_tool(client, books)

    anyio.run(main)
    assert books.chain("decisions")[-2]["agent"] == "command line (MCP)"


def test_the_official_client_uses_every_tool_over_http_as_its_keys_role_and_tenant_allow(books):
    async def main(server):
        async with over_http(server, books.key("preparer")) as client:
            await use_every_tool(client, books)
        async with (
            over_http(server, books.key("viewer"), mode="legacy") as viewer,
            over_http(server, books.key("ingest")) as ingest,
            over_http(server, Books("other").key("admin")) as outsider,
        ):
            assert (await answer(viewer, "spend"))["rows"]
            assert "cannot send usage" in await refusal(viewer, "ask_gate", agent="a", model="m", estimate="1")
            assert "cannot send usage" in await refusal(viewer, "record_usage", calls=[])
            for tool in ("verify_ledger", "balances", "spend"):
                assert "cannot read" in await refusal(ingest, tool)
            assert "cannot import or reclassify" in await refusal(ingest, "propose_reclassification", **PROPOSAL)
            assert (await answer(outsider, "spend"))["rows"] == []
            assert "no gate answer" in await refusal(outsider, "check_gate", id=1)

    with serving() as server:
        anyio.run(main, server)


def test_the_endpoint_checks_the_key_the_host_the_size_and_the_rate(books, monkeypatch):
    monkeypatch.setenv("VERITALLY_REQUESTS_PER_MINUTE", "4")
    key, statuses = books.key("viewer"), []

    async def connect(server):
        async with over_http(server, None, statuses):
            pass

    with serving() as server:
        with pytest.raises(ExceptionGroup):
            anyio.run(connect, server)
        assert set(statuses) == {401}
        url = f"{server.url}/mcp"
        assert http(url, LIST, "vt_wrong", JSON)[0] == 401
        assert http(url, LIST, key, JSON | {"Host": "elsewhere.example"})[0] == 400
        assert http(url, LIST, key, JSON | {"Origin": "https://elsewhere.example"})[0] == 403
        assert http(url, LIST, key, JSON | {"Origin": server.url})[0] == 200
        assert http(url, b"", key, JSON | {"Content-Length": str(17 << 20)})[0] == 413
        chunked = HTTPConnection(server.url.removeprefix("http://"))
        chunked.request("POST", "/mcp", iter([b" " * (16 << 20), b" "]), JSON | {"Authorization": f"Bearer {key}"})
        assert chunked.getresponse().status == 413
        chunked.close()
        assert 429 in [http(url, LIST, key, JSON)[0] for _ in range(9)]
        run("key", "revoke", key[:11])
        assert http(url, LIST, key, JSON)[0] == 401


def test_a_proposal_waits_for_a_person_whatever_the_mode_the_size_or_the_key(books):
    books.send(call("10"))
    admin, approver = books.member("admin"), books.browser("approver")
    keys = [books.api("approver", owner) for owner in (admin.actor, books.member("approver").actor)]

    async def main():
        async with over_stdio("--as", admin.user.email) as client:
            assert (await answer(client, "propose_reclassification", **PROPOSAL))["status"] == "pending"
            assert [api.generic("POST", "/v1/requests/1/approve", "{}").status_code for api in keys] == [403, 403]
            assert "signed in" in run("request", "approve", 1, "--as", "approver@default.example").stderr
            books.require_approval(threshold_cents=100_000)
            for _ in range(2):
                proposed = await answer(client, "propose_reclassification", **PROPOSAL, idempotency_key="k")
                assert (proposed["request"], proposed["status"]) == (2, "pending")
            books.member("admin", "second@example.com")
            members.set_role(books.tenant, COMMAND_LINE, user=admin.user, role="viewer")
            assert "viewer role cannot" in await refusal(client, "propose_reclassification", **PROPOSAL)

    anyio.run(main)
    assert "6000" not in books.balances()
    digest = services.find_request(books.tenant, 1).digest
    approver.post(books.base + "requests/1", {"action": "approve", "digest": digest})
    assert (books.balances()["6000"], books.verify()["valid"]) == ("1.00", True)


def test_neither_the_commands_nor_the_server_import_the_sdk_to_start():
    script = "import sys, veritally.asgi, veritally.cli.commands; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
