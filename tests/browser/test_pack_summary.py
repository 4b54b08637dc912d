"""The evidence pack's summary, as a browser prints it."""

import io
import re
import zipfile

import pytest

from ledger.tenancy import change_settings
from tests.anchored import SCRIPT, anchor_in_each_state
from veritally.tenants.roles import COMMAND_LINE


@pytest.mark.needs("chromium")
def test_the_summary_prints_on_one_page(books, chromium):
    viewer = books.browser("viewer")
    anchor_in_each_state(books)
    change_settings(books.tenant, COMMAND_LINE, name=SCRIPT + "W" * 170)
    summary = zipfile.ZipFile(io.BytesIO(viewer.get(books.base + "compliance/pack").getvalue())).read("summary.html")
    with chromium.new_page() as page:
        page.set_content(summary.decode())
        assert page.inner_text("h1").startswith(SCRIPT)
        assert [len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) for paper in ("A4", "Letter")] == [1, 1]
