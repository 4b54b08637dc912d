"""schemathesis against a real server. VERITALLY_TEST_FUZZ_SECONDS makes it a long run, with a new seed."""

import os
import re
import sys

from tests.books import call
from tests.outside import serving, start

SECONDS = os.environ.get("VERITALLY_TEST_FUZZ_SECONDS")
SHORT = ["--seed", "1", "--max-examples", "6", "--phases", "examples,fuzzing", "--no-shrink"]


def test_no_generated_request_gets_a_server_error_or_breaks_the_books(books, tmp_path, monkeypatch):
    books.send(call("1000"), call("5", currency="EUR"))
    books.reclassify("6000", amount="1")
    books.use_gate()
    books.require_approval()
    for _ in range(3):
        books.reclassify("6000", amount="1", by=books.member("preparer").actor)
    key = books.key(owner=books.member("admin").actor)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with (tmp_path / "log").open("w") as log, serving(may_log=True, stderr=log) as server:
        fuzzer = start(
            "run", f"{server.url}/v1/openapi.json", "--header", f"Authorization: Bearer {key}",
            "--checks", "not_a_server_error,response_schema_conformance", "--max-redirects", "0",
            "--suppress-health-check", "all", *(["--max-time", SECONDS] if SECONDS else SHORT),
            command=[sys.executable, "-m", "schemathesis.cli"], cwd=tmp_path,
        )  # fmt: skip
        report = "".join(fuzzer.communicate())
        print(report)
        assert fuzzer.returncode == 0
    assert int(re.search(r"(\d+) generated", report)[1]) > 100
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert books.verify()["valid"]
