import io
import zipfile

import openpyxl
import pytest

from veritally.core.errors import InvalidInput, TooLarge
from veritally.formats.readers import archive
from veritally.formats.readers.archive import is_archive, unzipped


def zipped(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return file.getvalue()


@pytest.fixture
def unpack(tmp_path):
    path, scratch = tmp_path / "bill", tmp_path / "scratch"
    scratch.mkdir()

    def read(content):
        path.write_bytes(content)
        assert is_archive(path)
        found = {}
        with unzipped(path, scratch) as opened:
            for member in opened.members:
                with member.extracted() as file:
                    assert file.is_relative_to(scratch) and file.name.startswith("incoming-")
                    found[member.name] = file.read_text()
            return list(found.items()), opened.passed_over

    yield read
    assert not list(scratch.iterdir())


def test_members_come_in_order_and_what_holds_no_usage_is_named(unpack):
    beside = ["Invoice.pdf", "README.txt", "june/bill-Manifest.json", "june/part.csv.sha256"]
    litter = ["__MACOSX/._a.csv", "june/.DS_Store", "june/"]
    content = zipped({"june/b.csv": "b", "../a.csv": "a"} | dict.fromkeys(beside + litter, ""))
    assert unpack(content) == ([("../a.csv", "a"), ("june/b.csv", "b")], beside)


def test_workbooks_and_text_are_not_archives(tmp_path):
    openpyxl.Workbook().save(path := tmp_path / "file")
    for content in (path.read_bytes(), path.read_bytes()[:200], zipped({"mimetype": "ods"}), b"date,cost", b""):
        path.write_bytes(content)
        assert not is_archive(path)


def with_password():
    content = bytearray(zipped({"a.csv": "a"}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({}), "no file of usage"),
        (zipped({"invoice.pdf": "%PDF"}), "no file of usage"),
        (zipped({"a.csv": "a"})[:-10], "damaged"),
        (zipped({"a.csv": "date,cost"}, zipfile.ZIP_STORED).replace(b"cost", b"lost"), "damaged"),
        (with_password(), "password"),
        (zipped({"a.zip": zipped({"a.csv": "a"})}), "another archive"),
        (zipped({"a.csv": zipped({"a.csv": "a"})}), "another archive"),
        (zipped({"a.csv": "a"}, zipfile.ZIP_BZIP2), "unusual way"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_archive_is_refused_with_its_cause(unpack, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        unpack(content)


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES", "SMALL_BYTES", "_MAX_LIST_BYTES"])
def test_an_archive_past_a_limit_is_refused(unpack, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 1)
    with pytest.raises(TooLarge):
        unpack(zipped({"a.csv": "0" * 1_000_000, "b.csv": "b"}))
