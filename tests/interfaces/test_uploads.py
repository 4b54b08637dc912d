from datetime import timedelta

from django.utils import timezone
from filelock import FileLock

from tests.books import at_once
from tests.outside import SAMPLES
from tests.pages import act, drop, parsed, settled, table_rows
from tests.uploads import OPENAI, left_for_a_worker
from veritally import tasks
from veritally.ingest.files import uploads
from veritally.ingest.models import Upload


def test_a_preview_books_nothing_confirming_books_once_and_undo_reverses(books):
    browser = books.browser("preparer")
    address = drop(books, browser, OPENAI, (SAMPLES / "openai_cost_later_export.csv").read_bytes())
    text = " ".join(parsed(browser.get(address)).text_content().split())
    for expected in ("OpenAI cost export · 29 Sep 2026 to 3 Oct 2026", "Duplicates6 Restated6", "Book 102.62 USD"):
        assert expected in text
    assert books.balances() == {}

    at_once(*[lambda: browser.post(address, {"action": "confirm"})] * 2)
    assert not settled().folder.exists()
    assert books.balances()["2000"] == "-102.62"
    assert [row[2:] for row in table_rows(browser.get(books.base + "import"))] == [
        ["18", "6", "6", "6", "0", "0", "37.44"],
        ["26", "25", "0", "0", "0", "1", "65.18"],
    ]
    assert "came later" in browser.post(books.base + "import/1", {"reason": "Wrong"}).text
    browser.post(books.base + "import/2", {"reason": "Wrong file"})
    assert books.balances()["2000"] == "-65.18"
    assert "Reason: Wrong file" in browser.get(books.base + "import/3").text


def test_an_error_or_an_overlap_is_shown_with_the_choice_that_settles_it(books):
    books.load(OPENAI)
    browser = books.browser()
    address = drop(books, browser, b"date,provider,cost\n02/10/2026,openai,5\n")
    text = act(browser, address, action="confirm")
    assert 'file 1.csv: Line 2, column "date"' in text
    assert "--date-order" not in text
    assert "may count spend twice" in act(browser, address, action="preview", date_order="dmy")
    assert "Book 5.00 USD" in act(browser, address, action="preview", date_order="dmy", overlap="post")
    assert "5.00 USD was added" in act(browser, address, action="confirm")


def test_discarded_and_forgotten_uploads_leave_no_file(books):
    browser = books.browser()
    act(browser, drop(books, browser, OPENAI), action="discard")
    drop(books, browser, OPENAI)
    Upload.all_tenants.update(changed_at=timezone.now() - timedelta(hours=25))
    tasks.resume_uploads()
    assert [(upload.state, upload.folder.exists()) for upload in Upload.all_tenants.all()] == [("cancelled", False)] * 2


def test_one_worker_at_a_time_takes_an_upload_and_shows_its_progress(books):
    upload, browser = left_for_a_worker(books, "booking"), books.browser()
    with FileLock(upload.folder / "lock"):
        at_once(lambda: uploads.work_on(str(upload.pk)))
        assert books.balances() == {}
        assert "<progress" in browser.get(f"{books.base}import/{upload.pk}", headers={"HX-Request": "true"}).text
    assert at_once(*[lambda: uploads.work_on(str(upload.pk))] * 3) == [None] * 3
    assert (books.balances()["2000"], books.decisions()) == ("-65.18", 4)


def test_an_upload_obeys_its_users_role_when_it_runs(books):
    upload = left_for_a_worker(books, "booking")
    books.member("viewer", upload.user.email)
    uploads.work_on(str(upload.pk))
    assert (settled().error["code"], books.balances()) == ("forbidden", {})
