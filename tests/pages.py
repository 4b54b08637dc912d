"""Reading pages and downloads as a user would."""

import csv
import io
import time
from decimal import Decimal

import lxml.html
import openpyxl
from django.core.files.uploadedfile import SimpleUploadedFile

from veritally.ingest.models import Upload


def parsed(response):
    assert response.status_code == 200, response.text
    return lxml.html.fromstring(response.text)


def figure(text):
    text = text.strip().replace(",", "")
    return -Decimal(text[1:-1]) if text.startswith("(") else Decimal(text)


def table_rows(response, part="tbody"):
    return [
        [" ".join(cell.text_content().split()) for cell in row] for row in parsed(response).xpath(f"//main//{part}/tr")
    ]


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def sheet_rows(content, title, header_row=2):
    header, *rows = openpyxl.load_workbook(io.BytesIO(content))[title].iter_rows(min_row=header_row, values_only=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


def form_data(response, selector, **changes):
    """What a browser would post from the form, after these changes."""
    [form] = lxml.html.fromstring(response.text).xpath(f"//form[{selector}]")
    data = {}
    for name, value in form.form_values():
        data.setdefault(name, []).append(value)
    return data | changes


def settled():
    """The upload, once no worker has anything left to do with it."""
    for _ in range(3000):
        upload = Upload.all_tenants.latest("changed_at")
        if upload.state not in Upload.WORKING and not (upload.state in ("done", "failed") and upload.folder.exists()):
            return upload
        time.sleep(0.02)
    raise AssertionError("the upload was never finished")


def drop(books, browser, *contents):
    files = [SimpleUploadedFile(f"file {number}.csv", content) for number, content in enumerate(contents, 1)]
    address = browser.post(books.base + "import", {"files": files}).url
    settled()
    return address


def act(browser, address, **data):
    browser.post(address, data)
    settled()
    return " ".join(parsed(browser.get(address)).text_content().split())


def press(browser, address, response, action, **typed):
    """Send the page's first form with this button, or with this XPath test, as a browser would."""
    selector = action if "@" in action else f".//button[@name='action'][@value='{action}']"
    place = lxml.html.fromstring(response.text).xpath(f"count((//form[{selector}])[1]/preceding::form)")
    data = form_data(response, f"{selector} and count(preceding::form) = {place}")
    return browser.post(address, data | ({} if "@" in action else {"action": action}) | typed)


def refusal(response):
    return " ".join(lxml.html.fromstring(response.text or "<p>").xpath("string(//p[@role='alert'])").split())
