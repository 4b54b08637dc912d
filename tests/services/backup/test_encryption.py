"""Backups under a passphrase."""

import io
import random

import pytest

from tests.books import Books, call, run
from tests.databases import new_database
from veritally.backup.encryption import decrypt, encrypting
from veritally.core.errors import InvalidInput

PASSPHRASE = "crème brûlée for twelve"


@pytest.mark.only_on("postgresql")
def test_an_encrypted_backup_restores_only_with_its_passphrase(books, tmp_path, monkeypatch):
    books.send(call("12.50", agent="secret-agent"))
    path = tmp_path / "books.backup"
    for too_short in ("", "short"):
        assert "at least 12" in run("backup", path, "--passphrase-stdin", stdin=too_short).output
    assert not list(tmp_path.glob("*backup")) and not list(tmp_path.glob(".*partial"))
    assert run("backup", path, "--encrypt", stdin=f"{PASSPHRASE}\n" * 2).exit_code == 0
    assert not any(plain in path.read_bytes() for plain in (b"manifest.json", b"tables/", b"secret-agent"))

    (tmp_path / "new" / "home").mkdir(parents=True)
    with new_database(tmp_path / "new"):
        assert "is encrypted" in run("restore", path).output
        refused = run("restore", path, "--passphrase-stdin", stdin="another passphrase")
        assert refused.exit_code == 1 and "does not open" in refused.output
        monkeypatch.setenv("VERITALLY_BACKUP_PASSPHRASE", PASSPHRASE.replace("è", "e\u0300"))
        assert run("restore", path).exit_code == 0
        assert Books.existing("default").balances() == {"2000": "-12.50", "6900": "12.50"}


@pytest.mark.parametrize("size", [2 << 20, (2 << 20) + 5])
def test_a_file_that_was_cut_or_changed_is_refused(tmp_path, size):
    content, path, plain = random.Random(size).randbytes(size), tmp_path / "sealed", io.BytesIO()
    with path.open("wb") as file, encrypting(file, PASSPHRASE) as sealing:
        sealing.write(content)
    decrypt(path, PASSPHRASE, plain)
    assert plain.getvalue() == content

    sealed = path.read_bytes()
    without_last_chunk = sealed[: -(size % (1 << 20) + 17)]
    for damaged in (without_last_chunk, sealed[:-1] + bytes([sealed[-1] ^ 1]), sealed[:35]):
        path.write_bytes(damaged)
        with pytest.raises(InvalidInput, match="damaged"):
            decrypt(path, PASSPHRASE, io.BytesIO())
