"""The close page's sequence, a large request's page, and the month end through the API."""

from tests.books import call
from tests.pages import act, drop, parsed, press, refusal, table_rows
from tests.services.closing.test_run import JUNE, set_up_june


def stages(response):
    """The titles, that of the next one, and what the primary buttons say."""
    page = parsed(response)
    titles = page.xpath("//*[contains(@class, 'stage')]/*[1]//strong/text()")
    following = page.xpath("string(//*[contains(@class, 'stage next')]//strong)")
    return titles, following, [each.text_content() for each in page.xpath("//main//*[contains(@class, 'primary')]")]


def test_the_close_page_leads_from_files_to_the_erp_with_one_button_at_a_time(books):
    preparer, approver, address = (
        books.browser("preparer"),
        books.browser("approver"),
        books.base + "close?month=2026-07",
    )
    assert stages(preparer.get(address))[0] == ["Usage", "Invoices", "Checklist", "Close", "ERP file"]
    set_up_june(books)
    june = books.base + "close?month=2026-06"
    press(preparer, june, preparer.get(june), "month-end")
    assert books.codings() == JUNE
    books.close(waive=None)
    books.require_approval()

    def step(browser, title, button, action=None, **typed):
        shown = browser.get(address)
        assert stages(shown)[1:] == (title, [button])
        response = action and press(browser, address, shown, action, **typed)
        assert not action or response.url == address, refusal(response)

    step(preparer, "Usage", "Preview")
    upload = drop(books, preparer, b"date,cost,provider,gl\n2026-07-02,500,openai,\n2026-07-02,50,anthropic,5100\n")
    act(preparer, upload, action="confirm")
    [number, total] = parsed(preparer.get(address)).xpath(
        "//tr[th[contains(., 'openai')]]/td/input[@type='text']/@name"
    )
    step(preparer, "Invoices", "Enter invoices", "invoices", **{number: "A-7", total: "500.10"})

    shown = preparer.get(address)
    books.send(call("0.05", "2026-07-03"))
    assert "no longer the one you saw" in refusal(press(preparer, address, shown, "month-end"))
    step(preparer, "Month-end run", "Submit the run", "month-end")
    assert stages(preparer.get(address))[1:] == ("Approval", [])
    assert ["6000/SALES · AI Services", "200.04", ""] in table_rows(approver.get(address))
    step(approver, "Approval", "Approve and post", "approve")
    step(approver, "Close", "Close Jul 2026", "close")
    assert stages(shown := preparer.get(address))[1] == "ERP file"
    assert press(preparer, address, shown, "batch").url == address
    [link, *_] = parsed(preparer.get(address)).xpath("//*[@id='erp']//a[contains(@class, 'download')]/@href")
    assert b"200.04" in b"".join(preparer.get(link).streaming_content)


def test_recurring_accruals_are_added_and_ended_on_their_page(books):
    browser, address = books.browser("preparer"), books.base + "recurring"
    typed = {"provider": "github", "first_month": "2026-06", "account": "6000"}
    assert "above zero" in refusal(press(browser, address, browser.get(address), "add", amount="0", **typed))
    press(browser, address, browser.get(address), "add", amount="1,200", **typed)
    press(browser, address, browser.get(address), "end", last_month="2026-08")
    assert table_rows(browser.get(address)) == [["1 github", "6000 · AI Services", "Jun 2026", "Aug 2026", "1,200.00"]]


def test_a_large_request_shows_its_totals_and_then_its_lines_in_pages(books):
    books.send(*(call("1", agent=f"agent {number:03}") for number in range(230)))
    browser, address = books.browser(), f"{books.base}requests/{books.reclassify('6000').request.seq}"
    first = browser.get(address)
    assert table_rows(first)[0] == ["6000 · AI Services", "230.00", ""]
    second = browser.get(parsed(first).xpath("string(//a[@rel='next']/@href)").partition("#")[0])
    links = [parsed(each).xpath("//table//a/text()") for each in (first, second)]
    assert links == [[f"A{seq}" for seq in range(1, 201)], [f"A{seq}" for seq in range(201, 231)]]


def test_the_api_previews_and_posts_a_run_and_closes_the_month(books):
    set_up_june(books)
    api, month = books.api(), "/v1/months/2026-06/"

    def post(path, body, **headers):
        response = api.post(month + path, body, content_type="application/json", headers=headers)
        return response.status_code, response.json()

    preview = api.get(month + "run").json()
    assert {"month": "2026-06", "coding": "1710/ENG", "debit": "300.15", "credit": "0.00"} in preview["lines"]
    assert api.get(month + "close").json()["ready"] is False
    assert post("run", {"expect": "other"})[1]["error"]["code"] == "preview_differs"
    status, posted = post("run", {"expect": preview["preview"]}, **{"Idempotency-Key": "june"})
    assert (status, posted["steps"]) == (201, preview["steps"])
    assert post("run", {}, **{"Idempotency-Key": "june"}) == (201, posted)
    assert (post("run", {})[0], books.codings()) == (200, JUNE)

    books.send(call("7", provider="mistral", gl="6000"))
    assert post("close", {})[1]["error"]["code"] == "not_ready"
    status, closed = post("close", {"waivers": {"invoices:mistral=7.00": "Small"}})
    assert (status, api.get(month + "close").json()) == (201, closed)
    assert api.get("/v1/months/June-ish/run").status_code == 400
