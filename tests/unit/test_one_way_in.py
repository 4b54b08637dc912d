"""Pages, the API, commands and MCP tools read a tenant's rows only through a Reader."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

from veritally.core.errors import Forbidden
from veritally.tenants.models import Tenant
from veritally.tenants.reader import Reader
from veritally.tenants.roles import Actor, Role

ROOT = Path(__file__).parents[2]
INTERFACES = ("web", "api", "cli", "mcp")
THROUGH_A_READER = ("reports", "evidence")
HOLDS_SPEND = ("adjustments.", "veritally.closing.", "veritally.gate.", "veritally.ingest.")


def ways_round(source):
    tree = ast.parse(source)
    imported = {
        alias.asname or alias.name: getattr(importlib.import_module(node.module), alias.name, None)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith(HOLDS_SPEND)
        for alias in node.names
    }
    of_the_server = {  # It holds no tenant's rows.
        alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("veritally.server.")
        for alias in node.names
    }
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        owner, _, name = ast.unparse(call.func).rpartition(".")
        of_a_model = name == "of" and owner[:1].isupper() and owner not in of_the_server
        if "all_tenants" in owner or name == "unrestricted" or of_a_model:
            yield ast.unparse(call)
        function = getattr(imported.get(owner), name, None) if owner else imported.get(name)
        takes = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
        if "tenant" in takes and "actor" not in takes and "whole_books" not in ast.unparse(call):
            yield ast.unparse(call)


@pytest.mark.parametrize("package", INTERFACES + THROUGH_A_READER)
def test_nothing_reads_round_the_reader(package):
    files = sorted((ROOT / "veritally" / package).rglob("*.py"))
    assert files
    assert {file.name: found for file in files if (found := list(ways_round(file.read_text())))} == {}


@pytest.mark.parametrize(
    "source",
    [
        "Entry.of(page.tenant)",
        "Entry.all_tenants.filter(tenant=page.tenant)",
        "Reader.unrestricted(page.tenant)",
        "from adjustments.requests import pending\npending(page.tenant)",
        "from adjustments import requests\nrequests.pending(page.tenant)",
    ],
)
def test_a_way_round_is_noticed(source):
    assert len(list(ways_round(source))) == 1


def test_a_key_that_only_sends_usage_is_no_reader():
    with pytest.raises(Forbidden):
        Reader(Tenant(), Actor.with_key("k", Role.INGEST, None))
