import json

import pytest

from tests.books import run, run_json
from veritally.core.errors import Refused
from veritally.ingest.overlap.choices import Choice

GATEWAY = "id,date,provider,cost\na,2026-06-01,openai,10\nb,2026-07-01,openai,10\n"
JUNE, JULY = (f"id,date,provider,cost\n{month},2026-{month}-01,openai,12\n" for month in ("06", "07"))


@pytest.fixture(autouse=True)
def _kept_for_reconciling(books):
    books.load(GATEWAY, feed="gateway")
    books.load(JUNE, overlap=Choice.CHECK)


def test_the_choice_is_shown_and_each_result_says_that_it_can_be_made_otherwise(books):
    assert run_json("feeds", "list")["choices"] == [
        {"feed": "generic", "other": "gateway", "choice": "check", "import": 2}
    ]
    assert "kept only for reconciling" in run("feeds", "list").stdout
    assert "<strong>kept only for reconciling" in books.browser("viewer").get(books.base + "feeds").text
    for result in (books.load(JULY), books.load(JUNE)):
        assert (result["overlap"], result["duplicates"], result["skipped"]) == ("check", 0, 1)
        assert "overlap" in [note["option"] for note in result["note_details"]]
    books.load(JUNE, overlap=Choice.POST)
    assert books.load(JUNE)["duplicates"] == 1


def test_a_command_changes_or_forgets_it_and_that_can_be_undone(books):
    run_json("feeds", "choose", "generic", "gateway", "replace")
    assert books.load(JULY, dry_run=True)["posted_total"] == "2.00"
    run_json("feeds", "forget", "gateway", "generic")
    assert json.loads(books.export("decisions").splitlines()[-1])["action"] == "veritally.overlap.forget"
    with pytest.raises(Refused, match="count spend twice"):
        books.load(JULY)
    assert "No choice is remembered" in run("feeds", "forget", "gateway", "generic").stderr
    run_json("imports", "undo", 4, "--reason", "Keep it")
    assert (books.load(JULY)["overlap"], books.verify()["valid"]) == ("replace", True)


def test_a_preparer_changes_or_forgets_it_on_the_page(books):
    url, form = books.base + "feeds", {"feed": "generic", "other": "gateway", "overlap": "post"}
    assert books.browser("viewer").post(url, form | {"action": "choose"}).status_code == 403
    books.browser("preparer").post(url, form | {"action": "choose"})
    assert books.load(JULY)["posted_total"] == "12.00"
    books.browser("preparer").post(url, form | {"action": "forget"})
    assert run_json("feeds", "list")["choices"] == []
