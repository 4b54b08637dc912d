"""Evidence packs: making them, editing them, and running the Node verifier on them."""

import hashlib
import io
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

from ledger.accounts import rename_account
from ledger.attribution import add_rule
from tests.books import call
from tests.outside import ROOT, TOOLS
from tests.rewriting import append_decision
from veritally.anchors.services import anchor
from veritally.evidence.assembly import VERIFIER
from veritally.policies.rules import Rule
from veritally.tenants.roles import COMMAND_LINE

SOURCE = ROOT / "veritally" / "evidence" / VERIFIER
# Made by release 0.1.0: the books of tests/stored, and yen with an undo, a true-up, a close and late usage.
RELEASED = sorted((ROOT / "tests" / "samples" / "packs").glob("*.zip"))
ODD = '=1+1, "x"\r\n\u2028\x1b[2J é 日本 😀 \\'


def node(*arguments, program=SOURCE):
    return subprocess.run([TOOLS["node"], program, *map(str, arguments)], capture_output=True, check=False)


def verdict(*arguments):
    result = node(*arguments, "--json")
    found = json.loads(result.stdout)
    assert result.returncode == (0 if found["valid"] else 1)
    return found


def problem(*arguments):
    return " ".join(verdict(*arguments)["problems"])


def unzipped(content, folder):
    shutil.rmtree(folder, ignore_errors=True)
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    return folder


def unpacked(books, folder, **filters):
    return unzipped(books.export("evidence", **filters), folder)


def edited(folder, name, change):
    """A copy of the pack with one file changed, or removed by a change to None, and the manifest made to fit."""
    copy = folder.with_name("edited")
    shutil.rmtree(copy, ignore_errors=True)
    path = Path(shutil.copytree(folder, copy), name)
    before = path.read_bytes().decode()
    after = change(before)
    assert after != before, name
    path.unlink() if after is None else path.write_bytes(after.encode())
    manifest = json.loads((copy / "manifest.json").read_text())
    present = [name for name in manifest["files"] if (copy / name).exists()]
    manifest["files"] = {name: hashlib.sha256((copy / name).read_bytes()).hexdigest() for name in present}
    (copy / "manifest.json").write_text(json.dumps(manifest))
    return copy


def swap(old, new):
    return lambda text: text.replace(old, new, 1)


def fill(books):
    add_rule(books.tenant, COMMAND_LINE, rule=Rule("Bots", "6000", {"agent": "bot"}))
    books.send(call("12.500000001", "2026-05-31"), call("7", agent="é"), call("-0.07", "2026-07-01", agent=ODD))
    books.send(call("3", "2026-06-30", agent=ODD, input_tokens=5), call("1", currency="EUR"))
    books.term("rate", "2026-01-01", currency="GBP", rate="1.25")
    books.reclassify("5100", months=["2026-06"])
    rename_account(books.tenant, COMMAND_LINE, code="5100", name='=Cost, "of" · sales')
    books.require_approval()
    books.reclassify("5100", source="6000", by=books.member("preparer").actor)
    posing = {"commits": {"usage": {"first": 1}}, "state": {"setting currency": "EUR"}, "__proto__": [1e21, 0.1]}
    append_decision(books.tenant, "loan", inputs=ODD, outputs=posing, model="-m", confidence=0.97, decisionReason=ODD)
    books.key()


def confirm(books, world, seconds=None):
    """Anchor the head. Gives the block as an auditor would look it up."""
    anchor(books.tenant, COMMAND_LINE)
    height = world.first.mine(seconds)
    anchor(books.tenant, COMMAND_LINE)
    return f"{height}:{world.bitcoin.hash(height)}"
