"""verify.html, opened from a file with the network off."""

import hashlib
import random
import re
import warnings
import zipfile

import pytest

from adjustments import services
from tests.alterations import ALTERATIONS
from tests.bitcoin import anchoring
from tests.books import call
from tests.packs import RELEASED, SOURCE, confirm, unzipped, verdict
from veritally.evidence.assembly import VERIFIER_PAGE, verifier_page
from veritally.tenants.roles import Actor

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.only_on("sqlite")]

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def page(chromium, tmp_path_factory):
    path, faults = tmp_path_factory.mktemp("auditor") / VERIFIER_PAGE, []
    path.write_bytes(verifier_page()[0])
    with chromium.new_context(offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or faults.append(request.url))
        page.goto(path.as_uri())
        page.click("summary")
        yield page
    assert faults == []


def check(page, *files, known=None):
    """The verdict, and all that is said of it."""
    known = known or {}
    required = known.get("through", "any" if "require-anchor" in known else "")
    typed = {"chain": known.get("chain"), "heads": known.get("head"), "blocks": known.get("block")}
    page.evaluate(
        "typed => { for (const id in typed) document.getElementById(id).value = typed[id] ?? '' }",
        typed | {"required": required},
    )
    page.set_input_files("input[type=file]", [*files, *filter(None, [known.get("receipt")])])
    page.wait_for_selector("[role=status]:not(:empty)", state="attached")
    return page.text_content("[role=status]"), page.text_content("#result")


def zipped(folder, prefix="", extra=()):
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w") as archive, warnings.catch_warnings(action="ignore"):
        for file in folder.rglob("*"):
            archive.write(file, prefix + file.relative_to(folder).as_posix())
        for name in extra:
            archive.writestr(name, "forged")
    return path


def follow(page, text, within="#view"):
    page.locator(within).get_by_role("button", name=text, exact=True).first.click()
    return shown(page)


def shown(page):
    return page.inner_text("#view[aria-busy=false]")


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_every_alteration_fails(books, tmp_path, page, kind):
    for folder, named, known in kind(books, tmp_path):
        word, said = check(page, zipped(folder), known=known)
        assert (word, (named or "") in said) == ("FAILED" if named else "INTACT", True), (named, said)


def test_packs_of_the_first_release_pass_and_other_files_do_not(page, tmp_path, monkeypatch):
    assert [check(page, path)[0] for path in RELEASED] == ["INTACT", "INTACT"]
    content = RELEASED[0].read_bytes()
    folder, broken = unzipped(content, tmp_path / "pack"), tmp_path / "broken.zip"
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1)
        assert check(page, zipped(folder, "zipped again/"))[0] == "INTACT"
    for name in ("trial-balance.csv", "Trial-Balance.csv", "./trial-balance.csv"):
        word, said = check(page, zipped(folder, extra=[name]))
        assert (word, f"named {name}" in said) == ("FAILED", True)
    at = zipfile.ZipFile(RELEASED[0]).getinfo("chains/ledger.jsonl").header_offset + 69
    for damaged, expected, cause in [
        (content[:at] + b"\xff" * 8 + content[at + 8 :], "FAILED", "damaged in the zip"),
        (content[:-100], "NOT CHECKED", "not a zip, or only part of one"),
        (b"", "NOT CHECKED", "not a zip"),
        (content.replace(b"manifest.json", b"manifold.json"), "NOT CHECKED", "not an evidence pack"),
    ]:
        broken.write_bytes(damaged)
        word, said = check(page, broken)
        assert (word, cause in said) == (expected, True), said
    page.evaluate(
        """(bytes) => {
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File([Uint8Array.from(bytes, (char) => char.charCodeAt(0))], "dropped.zip"));
          dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        content.decode("latin-1"),
    )
    assert page.text_content("[role=status]:not(:empty)") == "INTACT"
    assert "Enter a head as" in check(page, RELEASED[0], known={"head": "abc"})[1]


@pytest.mark.needs("node")
def test_an_auditor_follows_a_figure_draws_a_sample_and_prints(books, page, tmp_path):
    rows = "".join(f"c{n},2026-06-0{1 + n % 2},0.254,openai,{MARKUP}\n" for n in range(120))
    books.load(source := f"id,date,cost,provider,agent\n{rows}2,2026-05-01,5,openai,bot\n")
    books.send(call("9", "2026-07-01"))
    books.require_approval()
    asked = books.reclassify("5100", months=["2026-06"], amount="10", by=books.member("preparer").actor)
    services.approve(books.tenant, Actor.on_page("ann@example.com", "approver"), request=asked.request.seq)
    with anchoring() as world:
        block = confirm(books, world)
    (pack := tmp_path / "pack.zip").write_bytes(books.export("evidence", month="2026-06"))
    assert (
        zipfile.ZipFile(pack).read(VERIFIER_PAGE) == books.api().get("/api/verifier.html").content == verifier_page()[0]
    )

    assert f"enter {block.partition(':')[0]}:HASH" in check(page, pack)[1]
    word, said = check(page, pack, known={"block": block, "through": "last", "chain": books.tenant.chain_id})
    assert (word, "Bitcoin witnesses them through" in said, "--" in said) == ("INTACT", True, False)
    assert page.evaluate("document.querySelector('progress').position") == 1
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1

    unallocated = "#balances tr:has-text('6900')"
    for figure, lines in (("5.00", "1 line"), ("30.48", "2 lines"), ("10.00", "1 line"), ("25.48", "4 lines")):
        assert f"{lines}, adding up to {figure}." in follow(page, figure, unallocated)
    entry = follow(page, "Entry 2")
    assert all(words in entry for words in ("60 usage rows, adding up to exactly 15.24", MARKUP, "usage.csv"))
    assert hashlib.sha256(source.encode()).hexdigest() in entry
    assert "51 to 60 of 60" in follow(page, "Next")
    assert "Entry 2" in follow(page, "Row 61")
    follow(page, "Position 2")
    assert re.search("Because.*preparer@.*approved.*ann@example.com", follow(page, "Adjustment 1"), re.DOTALL)
    assert "adding up to 25.48" in follow(page, "Closing of 6900")
    assert page.locator("img").count() == 0

    page.select_option("#of", "calls")
    page.fill("#seed", "Prüfung 7")
    drawn = re.findall(r"Row (\d+)", follow(page, "Draw", "#draw"))
    folder = unzipped(pack.read_bytes(), tmp_path / "pack")
    sample = verdict("--pack", folder, "--sample", 25, "--of", "calls", "--seed", "Prüfung 7")["sample"]
    assert (drawn, sample["population"]) == ([str(row["seq"]) for row in sample["rows"]], 120)


def test_the_page_hashes_as_python_does(page):
    chance, names = random.Random(1), ("sha256", "sha1", "ripemd160")
    messages = [chance.randbytes(size) for size in (*range(130), 65_535, 65_536, 140_001)]
    pieces = [[each[: (at := chance.randint(0, len(each)))].hex(), each[at:].decode("latin-1")] for each in messages]
    found = page.evaluate(
        "([names, pieces]) => {"
        + (SOURCE.parent / "verifier" / "page" / "hashes.mjs").read_text(encoding="utf-8")
        + """
        const bytes = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
        return names.flatMap((name) => pieces.map(([hex, text]) =>
          createHash(name).update(bytes(hex)).update(text, "utf8").update(text, "latin1").digest("hex")));
        }""",
        [names, pieces],
    )
    whole = [bytes.fromhex(start) + text.encode() + text.encode("latin-1") for start, text in pieces]
    assert found == [hashlib.new(name, each).hexdigest() for name in names for each in whole]
