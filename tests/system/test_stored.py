"""What each release stored still opens, verifies and takes new writes. Nothing under tests/stored is ever edited."""

import json
import os
import shutil

import pytest

from tests.books import run, run_json
from tests.outside import ROOT, start
from tests.releases import facts

RELEASES = sorted((ROOT / "tests" / "stored").glob("*/"))


def test_there_is_a_release():
    assert RELEASES


@pytest.mark.only_on("sqlite")
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_its_data_folder_opens_and_verifies(release, tmp_path):
    shutil.copytree(release / "home", tmp_path / "home")
    environment = os.environ | {"VERITALLY_HOME": str(tmp_path / "home"), "DATABASE_URL": ""}
    report = json.loads(start("verify", "--json", env=environment).communicate()[0])
    expected = json.loads((release / "expected.json").read_text())
    assert (report["valid"], report["decisions"]["head"]) == (True, expected["decisions"])


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_its_backup_restores_unchanged_and_the_books_go_on(release, first_use, tmp_path):
    assert start("restore", release / "backup.zip").wait() == 0
    assert facts() == json.loads((release / "expected.json").read_text())
    rows = "id,cost,date,provider,model,agent\n"
    rows += "".join(f"{call},2026-06-01,openai,gpt-4o,bot\n" for call in ("kept,10.004", "new,0.25"))
    (path := tmp_path / "later.csv").write_text(rows)
    result = run_json("import", path)
    assert (result["duplicates"], result["posted_total"], len(result["notes"])) == (1, "0.25", 2)
    assert run("request", "reject", "4", "--comment", "No").exit_code == 0
    assert run_json("reconcile", "2026-06")["providers"][1]["state"] == "reconciled"
    assert run_json("verify")["valid"]
