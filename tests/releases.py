"""What is noted of the books that each release stores under tests/stored."""

import hashlib

from tests.books import run, run_json

EXPORTS = (["ledger"], ["adjustments"], ["decisions"], ["xero", "--batch", "2"])


def facts():
    report = run_json("verify")
    return {
        "valid": report["valid"],
        "decisions": report["decisions"]["head"],
        "balances": {account["code"]: account["closing"] for account in run_json("balances")["accounts"]},
        "exports": {e[0]: hashlib.sha256(run("export", *e, "-o", "-").stdout_bytes).hexdigest() for e in EXPORTS},
    }
