import io
import subprocess
from datetime import datetime, timedelta

import openpyxl
import pytest
from django.utils import timezone
from openpyxl.utils.escape import unescape

from ledger.accounts import create_account
from tests.books import Books, call
from tests.outside import SAMPLES, TOOLS
from tests.pages import csv_rows, sheet_rows
from veritally.reports.writers import sheets
from veritally.tenants.roles import COMMAND_LINE

NAMES = ["=1+1", "<script>", "@SUM(A1)", "-2", "+x", "\t=1", "＝1", "#N/A", "bell\x07", "_x0041_", "007", "研究🤖"]


@pytest.fixture
def filled(books):
    for code in ("60.1", "60.10"):
        create_account(books.tenant, COMMAND_LINE, code=code, name="Alike * ?")
    books.load(SAMPLES / "openai_cost.csv")
    books.send(*(call("1.25", "2026-10-05", agent=name) for name in NAMES), call("-3", "2026-10-06"))
    books.reclassify("60.1=60%", "60.10=40%", amount="30")
    return books


def recalculated(tmp_path, **workbooks):
    """Each workbook as LibreOffice calculates it."""
    for name, content in workbooks.items():
        (tmp_path / f"{name}.xlsx").write_bytes(content)
    command = [TOOLS["libreoffice"], f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    files = [tmp_path / f"{name}.xlsx" for name in workbooks]
    subprocess.run(
        [*command, "--convert-to", "xlsx", "--outdir", tmp_path / "out", *files], check=True, capture_output=True
    )
    return {name: openpyxl.load_workbook(tmp_path / "out" / f"{name}.xlsx", data_only=True) for name in workbooks}


def test_figures_are_stored_values_with_their_real_types(filled):
    workbook = openpyxl.load_workbook(io.BytesIO(filled.export("xlsx", month="2026-10")), data_only=True)
    assert [name for name in workbook.sheetnames if name != "Forecast"] == [
        "About", "Trial balance", "Spend by month", "Detail", "Reclassifications", "Checks", "Reconciliation",
        "Roll-forward", "Prepaid", "Other entries", "Out of period", "Close",
        "Summary", "Bridge", "Spend by account", "Chart data",
    ]  # fmt: skip
    about = dict(workbook["About"].values)
    assert (about["Period"], about["Ledger head hash"]) == (
        "2026-10-01 to 2026-10-31",
        filled.chain("ledger")[-1]["hash"],
    )
    clearing = next(row for row in workbook["Trial balance"].values if row[0] == "2000")
    assert clearing[2:6] == (-41.86, 0, 35.32, -77.18)
    day, _, account, _, debit = workbook["Detail"][3][:5]
    assert (day.value, account.data_type, debit.data_type) == (datetime.fromisoformat("2026-10-02"), "s", "n")
    assert (debit.number_format, workbook["Detail"].freeze_panes) == ("#,##0.00_);(#,##0.00)", "A3")
    assert {row[3] for row in list(workbook["Checks"].values)[1:]} == {"yes"}


def test_users_text_stays_text_in_xlsx_and_csv(filled):
    cells = [
        row[11] for row in openpyxl.load_workbook(io.BytesIO(filled.export("xlsx")))["Detail"].iter_rows(min_row=3)
    ]
    assert {cell.data_type for cell in cells if cell.value} == {"s"}
    assert set(NAMES) <= {unescape(cell.value) for cell in cells if cell.value}
    workbook = openpyxl.load_workbook(io.BytesIO(filled.export("xlsx", month="2026-10")))
    said = [cell for name in workbook.sheetnames[12:] for row in workbook[name] for cell in row if cell.value]
    assert {cell.data_type for cell in said} == {"s", "n"}
    assert {"+x", "#N/A"} <= {cell.value for cell in said}
    rows = csv_rows(filled.export("csv"))
    assert {"'=1+1", "<script>", "'@SUM(A1)", "'-2", "'+x", "'\t=1", "'＝1", "研究🤖"} <= {row["Agent"] for row in rows}
    assert "-3.00" in {row["Debit"] for row in rows}


def test_detail_continues_on_another_sheet_past_the_row_limit(filled, monkeypatch):
    whole = sheet_rows(filled.export("xlsx"), "Detail")
    monkeypatch.setattr(sheets, "MAX_SHEET_ROWS", len(whole) // 2 + 2)
    content = filled.export("xlsx")
    assert sheet_rows(content, "Detail") + sheet_rows(content, "Detail 2") == whole
    assert "Detail 3" not in openpyxl.load_workbook(io.BytesIO(content)).sheetnames


@pytest.mark.needs("libreoffice")
@pytest.mark.only_on("sqlite")
def test_libreoffice_finds_every_check_true_until_a_detail_amount_is_changed(filled, tmp_path, monkeypatch):
    honest = {
        "whole": filled.export("xlsx"),
        "month": filled.export("xlsx", month="2026-10"),
        "narrowed": filled.export("xlsx", account="6900", model="gpt-4o"),
        "empty": filled.export("xlsx", month="2020-01"),
    }
    edits = {}
    for name, cell in (("debit", "E3"), ("credit", "F4"), ("net", "G3")):
        workbook, edits[name] = openpyxl.load_workbook(io.BytesIO(honest["whole"])), io.BytesIO()
        workbook["Detail"][cell].value += 0.01
        workbook.save(edits[name])
    monkeypatch.setattr(sheets, "MAX_SHEET_ROWS", 20)
    honest["continued"] = filled.export("xlsx")

    calculated = recalculated(tmp_path, **honest, **{name: file.getvalue() for name, file in edits.items()})
    for name, workbook in calculated.items():
        results = [row[5] for row in list(workbook["Checks"].values)[1:]]
        assert set(results) == ({True} if name in honest else {True, False}), (name, results)
        assert len(results) == 7
    detail = calculated["whole"]["Detail"]
    assert round(detail["E1"].value, 2) == round(detail["F1"].value, 2) == 107.18
    assert "=1+1" in [row[11] for row in detail.values]


def test_the_export_time_is_a_real_local_time_and_every_printed_page_says_what_it_is(database):
    books = Books(name="R&D Ltd", time_zone="Asia/Tokyo")
    workbook = openpyxl.load_workbook(io.BytesIO(books.export("xlsx", month="2026-06", agent="a&b")))
    exported = dict(workbook["About"].values)["Exported at"].replace(tzinfo=books.tenant.zone)
    assert abs(timezone.now() - exported) < timedelta(minutes=5)
    for sheet in workbook:
        header = sheet.oddHeader
        assert (header.left.text, header.center.text, header.right.text) == (
            "R&&D Ltd",
            sheet.title,
            "2026-06-01 to 2026-06-30",
        )
        assert sheet.oddFooter.left.text == "Amounts in USD; agent a&&b"
    assert workbook["Checks"]["D1"].value == "Agreed at export"
