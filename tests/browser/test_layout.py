"""Every page of the demo, on a laptop and on a phone."""

import re
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect

from tests.books import run
from tests.browser.browsing import fill, go, press
from tests.outside import serving
from veritally.web.navigation import JOBS

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.only_on("sqlite")]

AMOUNTS_CUT_OFF = r"""() => {
    const found = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const node = texts.currentNode, parent = node.parentElement;
        if (!parent.checkVisibility() || parent.closest("pre, code, textarea, select, title, .sheet")) continue;
        for (const amount of node.data.matchAll(/\d[\d,]*\.\d\d\b/g)) {
            const range = new Range();
            range.setStart(node, amount.index);
            range.setEnd(node, amount.index + amount[0].length);
            const [box, ...rest] = range.getClientRects();
            if (!box) continue;
            let cut = rest.some((each) => each.top > box.top + 2);
            for (let outer = parent; outer; outer = outer.parentElement) {
                const edge = outer.getBoundingClientRect();
                if (edge.width) cut ||= box.left < edge.left - 1 || box.right > edge.right + 1;
            }
            if (cut) found.push(amount[0]);
        }
    }
    return found;
}"""
DOWNLOADS = re.compile(r"download=|/(workbook|pack|document|erp/\d+)($|\?)")


def every_page(page, *addresses):
    """Opens those given, every tab, and the first link that it meets to each other kind of page."""
    base = addresses[0]
    queue = list(addresses)
    seen = {resolve(urlsplit(base).path).url_name}
    for address in queue:
        assert page.goto(address).ok, address
        yield address
        for link in page.locator("a[href]:not(svg *)").evaluate_all("links => links.map(link => link.href)"):
            is_page = link.startswith(base) and not DOWNLOADS.search(link)
            if is_page and (route := resolve(urlsplit(link).path).url_name) not in seen:
                seen.add(route)
                queue.append(link.partition("#")[0])
    assert seen >= {tab.route for tabs in JOBS.values() for tab in tabs} | {"entry", "request", "bill"}


def test_the_demo_answers_at_a_glance_and_cuts_off_no_amount_on_any_page(demo, open_page):
    with serving("demo") as server:
        page, base = open_page(server.url), f"{server.url}/t/demo/"
        page.set_viewport_size({"width": 1280, "height": 800})
        email, password = (re.search(rf"{name}: +(\S+)", server.printed)[1] for name in ("Email", "Password"))
        fill(page, username=email, password=password)
        press(page, "Sign in")
        expect(page.get_by_text("Sample data.")).to_be_visible()
        for answer in ("#change .hero", "#change table", "#plan .hero"):
            expect(page.locator(answer)).to_be_in_viewport(ratio=1)

        page.get_by_role("link", name="Spike in spend").first.click()
        page.locator("tbody").get_by_role("link", name=re.compile(r"^L\d+$")).first.click()
        expect(page.get_by_role("region", name="Calls").locator("tbody tr").first).to_be_visible()

        page.goto(base)
        go(page, "Books")
        page.locator("[name=provider]").press_sequentially("THROP")
        expect(page.locator("#names-provider option")).to_have_count(1)
        page.locator("[name=provider]").fill(page.locator("#names-provider option").get_attribute("value"))
        with page.expect_navigation():
            page.keyboard.press("Enter")
        go(page, "Books", "Journal")
        assert page.url == f"{base}journal?provider=anthropic"

        long_name, today = "x" * 400, datetime.now(UTC).date()
        go(page, "Import")
        dropped = page.evaluate_handle(
            "text => { const data = new DataTransfer(); data.items.add(new File([text], 'dropped.csv')); return data }",
            f"id,date,agent,cost\n{long_name},{today},{long_name},987654321.500000001\n",
        )
        page.dispatch_event("[data-drop]", "drop", {"dataTransfer": dropped})
        page.get_by_role("button", name="Book 987,654,321.50 USD").dblclick()
        expect(page.get_by_text("was added to the books")).to_be_visible()

        page.goto(f"{base}journal?q=xxxx")
        long_entry = page.locator("tbody a").first.text_content()
        chosen = (
            "", "journal?q=xxxx", f"chargeback?agent={long_name}", "spend?by=agent", "journal/A1",
            f"ledger?account=6900&from={today}", f"journal/{long_entry}", f"reconciliation?month={today:%Y-%m}",
        )  # fmt: skip
        faults = {}
        for address in every_page(page, *(base + each for each in chosen)):
            for width in (1280, 390):
                page.set_viewport_size({"width": width, "height": 800})
                page.evaluate("() => new Promise(requestAnimationFrame)")
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    faults[address, width] = "scrolls sideways"
                elif cut := page.evaluate(AMOUNTS_CUT_OFF):
                    faults[address, width] = cut
        assert faults == {}
        page.get_by_role("button", name="Menu").click()
        expect(page.get_by_role("link", name="Month end", exact=True)).to_be_visible()
    assert run("imports", "list", "--tenant", "demo").stdout.count("dropped.csv") == 1
