import json

import pytest
from django.contrib.auth import authenticate
from django.test import RequestFactory

from tests.books import PASSWORD, call, run, run_json
from tests.outside import SAMPLES
from veritally.membership.keys import find_key
from veritally.tenants.models import ApiKey


def test_import_balances_reclassify_export_and_verify(database, tmp_path):
    result = run("import", SAMPLES / "openai_cost.csv", SAMPLES / "anthropic_cost.csv", "--json")
    body = json.loads(result.stdout)
    assert (body["rows"], body["exact_total"], body["posted_total"]) == (58, "264.244283075", "264.24")
    assert [file["format"] for file in body["files"]] == ["openai-cost", "anthropic-cost"]
    assert "Reading openai_cost.csv" in result.stderr

    moved = run(
        "reclassify",
        "--from",
        "6900",
        "--to",
        "6000=60%",
        "--to",
        "5100=40%",
        "--month",
        "2026-09",
        "--reason",
        "Shared",
    )
    assert "of 100.48 USD, is posted (self-approved)" in moved.stdout
    balances = run_json("balances", "--from", "2026-09-01", "--to", "2026-09-30")
    assert {a["code"]: a["balance"] for a in balances["accounts"] if a["balance"] != "0.00"} == {
        "2000": "-100.48",
        "5100": "40.19",
        "6000": "60.29",
    }
    assert (balances["verification"]["valid"], balances["verification"]["state"]) == (True, "verified")
    assert "Chains: Verified." in run("balances").stdout

    for kind in ("ledger", "adjustments", "decisions", "csv", "xlsx"):
        assert run("export", kind, "-o", tmp_path / kind).exit_code == 0
        assert (tmp_path / kind).stat().st_size > 500
    assert run("verify").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["import", "missing.csv"], 1, "missing.csv: There is no such file"),
        (["import", SAMPLES], 1, "not a regular file"),
        (["import", SAMPLES / "openai_cost.csv", "--encoding", "hex"], 1, "not an encoding"),
        (["import", SAMPLES / "openai_cost.csv", "--format", "openrouter"], 1, '"created_at": this column is missing'),
        (["balances", "--tenant", "nope"], 1, "no tenant"),
        (["balances", "--from", "June"], 1, "not a day"),
        (["balances", "--from", "2026-07-01", "--to", "2026-06-01"], 1, "before it starts"),
        (["balances", "--account", "7777"], 1, "no account"),
        (["export", "csv", "--account", "7777", "-o", "-"], 1, "no account"),
        (["export", "ledger", "--month", "2026-06", "-o", "-"], 1, "exported whole"),
        (["export", "csv", "-o", "no/such/folder/x.csv"], 1, "no folder"),
        (["tenant", "create", "default"], 1, "already a tenant"),
        (["tenant", "create", "a b"], 1, "slug"),
        (["tenant", "set", "--time-zone", "Mars/Olympus"], 1, "not a time zone"),
        (["user", "create", "nobody", "--role", "viewer"], 1, "not an email address"),
        (["request", "show", "9" * 30], 1, "no request"),
        (["reclassify", "--from", "6900", "--to", "6000"], 2, "--reason"),
        (["key", "create", "--role", "king"], 2, "--role"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_status(books, arguments, status, cause):
    result = run(*arguments)
    assert (result.exit_code, cause in result.stderr, books.decisions()) == (status, True, 1), result.stderr


def test_an_error_is_one_json_object_when_json_was_asked_for(books):
    error = run_json("import", books.file("date,cost\n2026-06-01,x\n"))["error"]
    assert (error["code"], error["details"]["line"], error["details"]["column"]) == ("invalid_input", 2, "cost")


def test_a_key_is_printed_alone_stored_hashed_and_revocable(database):
    secret = run("key", "create", "--role", "ingest").stdout.removesuffix("\n")
    assert find_key(secret).role == "ingest"
    assert secret[12:] not in str(list(ApiKey.all_tenants.values())) + run("export", "decisions", "-o", "-").stdout
    run("key", "revoke", run_json("key", "list")["keys"][0]["prefix"])
    assert find_key(secret) is None


def test_a_user_gets_a_generated_or_a_given_password(database):
    def signs_in(password):
        return authenticate(RequestFactory().post("/"), username="A@example.com", password=password) is not None

    generated = run_json("user", "create", "a@example.com", "--role", "admin")["password"]
    assert signs_in(generated)
    assert run("user", "password", "a@example.com", "--password-stdin", stdin="short\n").exit_code == 1
    run("user", "password", "a@example.com", "--password-stdin", stdin=f"{PASSWORD}\n")
    assert (signs_in(generated), signs_in(PASSWORD)) == (False, True)
    assert "only admin" in run("user", "remove", "a@example.com").stderr


def test_setting_up_and_settling_from_the_command_line(database, tmp_path):
    (tmp_path / "usage.csv").write_text(
        "date,agent,cost,gl\n2026-06-01,bot,5,\n2026-06-01,other,2,6100\n2026-06-01,other,€1,\n", "utf-8"
    )
    for command in (
        ["rule", "add", "Bots", "--account", "6000", "--agent", "b*"],
        ["import", tmp_path / "usage.csv"],
        ["account", "create", "6100", "Research"],
        ["held", "retry"],
        ["held", "dismiss", "--all", "--reason", "Not ours"],
        ["reclassify", "--from", "6000", "--to", "5100", "--reason", "Oops"],
        ["request", "reverse", "1", "--reason", "Oops again"],
        ["imports", "undo", "2", "--reason", "Too soon"],
        ["sweep"],
        *([group, "list"] for group in ("rule", "account", "held", "imports", "request", "tenant", "user", "key")),
    ):
        assert run(*command).exit_code == 0, command
    assert {a["code"]: a["closing"] for a in run_json("balances")["accounts"] if a["closing"] != "0.00"} == {
        "2000": "-5.00",
        "6000": "5.00",
    }
    assert run_json("held", "list")["count"] == 1


def test_users_text_cannot_steer_the_terminal(books):
    books.send(call("1", agent="\x1b[2Jbot"))
    shown = run("reclassify", "--from", "6900", "--to", "6000", "--reason", "\x07bell").stdout
    assert "\\x1b[2Jbot" in shown
    assert "\\x07bell" in shown
