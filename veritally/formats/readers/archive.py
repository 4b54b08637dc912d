"""A ZIP of exports. Its members are unpacked one at a time, and no path is ever made from a member's name."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.text import quoted, storable

MAX_MEMBERS = 1000
MAX_UNPACKED_BYTES = 8 << 30
MAX_RATIO = 200
"""How far an archive may be compressed, once it unpacks to more than `SMALL_BYTES`."""
SMALL_BYTES = 64 << 20

_MAX_LIST_BYTES = 4 << 20
_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
# Office Open XML, OpenDocument, and Apple's Numbers.
_OF_A_DOCUMENT = re.compile(r"\[Content_Types\]\.xml|xl/workbook\.(xml|bin)|mimetype|Index/Document\.iwa")
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$)", re.I)
_NO_USAGE = re.compile(
    r"(.*[-_.])?manifest\.(json|xml|txt)|(read[-_ ]?me|licen[cs]e|checksums?|(md5|sha[0-9]*)sums?)(\.txt)?|_SUCCESS"
    r"|.*\.(pdf|md|html?|docx?|png|jpe?g|sql|ya?ml|crc|md5|sha[0-9]*|sig|asc)",
    re.I,
)
_PACKED = re.compile(r".*\.(zip|7z|rar|tar|tgz|tar\.gz)", re.I)


@dataclass(frozen=True)
class Member:
    name: str
    """With its folders."""
    _zip: zipfile.ZipFile
    _info: zipfile.ZipInfo
    _scratch: Path

    @contextmanager
    def extracted(self) -> Iterator[Path]:
        with tempfile.NamedTemporaryFile(prefix="incoming-", dir=self._scratch) as file:
            # zipfile stops at the stated size, and then checks the checksum.
            with _reading(), self._zip.open(self._info) as packed:
                shutil.copyfileobj(packed, file, 1 << 20)
            file.flush()
            if is_archive(path := Path(file.name)):
                raise _nested(self.name)
            yield path


@dataclass(frozen=True)
class Archive:
    members: list[Member]
    passed_over: list[str]
    """The names of what is delivered beside a bill, and holds no usage."""


def is_archive(path: Path) -> bool:
    """A ZIP too damaged to list counts as one, unless it begins as an office document does."""
    with path.open("rb") as file:
        start = file.read(4096)
    if start[:4] not in _SIGNATURES:
        return False
    try:
        with _opened(path) as archive:
            return not any(map(_OF_A_DOCUMENT.fullmatch, archive.namelist()))
    except InvalidInput:
        return not start[30:].startswith((b"[Content_Types].xml", b"_rels/", b"docProps/", b"xl/", b"mimetype"))


@contextmanager
def unzipped(path: Path, scratch: Path) -> Iterator[Archive]:
    with _opened(path) as archive:
        named = [(storable(info.filename).replace("\\", "/"), info) for info in archive.infolist()]
        members, passed_over = [], []
        for name, info in sorted(named, key=lambda each: each[0]):
            if name.endswith("/") or _LITTER.search(name):
                continue
            if _NO_USAGE.fullmatch(name.rpartition("/")[2]):
                passed_over.append(name)
            else:
                members.append(Member(name, archive, info, scratch))
        _check([member._info for member in members], path.stat().st_size)
        yield Archive(members, passed_over)


def _opened(path: Path) -> zipfile.ZipFile:
    with _reading():
        with path.open("rb") as file:  # zipfile would hold a list of any length in memory.
            end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        if end and end[zipfile._ECD_SIZE] > _MAX_LIST_BYTES:  # type: ignore[attr-defined]
            raise _too_many()
        return zipfile.ZipFile(path)


def _check(members: list[zipfile.ZipInfo], packed_bytes: int) -> None:
    if not members:
        raise InvalidInput("The ZIP holds no file of usage, such as a CSV, xlsx, JSON or Parquet file.")
    if len(members) > MAX_MEMBERS:
        raise _too_many()
    unpacked = sum(member.file_size for member in members)
    if unpacked > MAX_UNPACKED_BYTES:
        raise TooLarge(f"A ZIP may unpack to at most {MAX_UNPACKED_BYTES >> 30} GB. Import fewer days at a time.")
    if unpacked > max(SMALL_BYTES, packed_bytes * MAX_RATIO):
        raise TooLarge(f"A ZIP may unpack to at most {MAX_RATIO} times its size. Unzip it, and import its files.")
    for member in members:
        if member.flag_bits & 1:
            raise InvalidInput("The ZIP has a password. Unzip it, and import its files.")
        if _PACKED.fullmatch(member.filename):
            raise _nested(member.filename)
        # zipfile unpacks the other methods without a bound on memory.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidInput("The ZIP is compressed in an unusual way. Unzip it, and import its files.")
        if member.header_offset < 0:
            raise _damaged()


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _DAMAGED:
        raise _damaged() from None


def _damaged() -> InvalidInput:
    return InvalidInput("The ZIP is damaged or cut short. Download it again.")


def _too_many() -> TooLarge:
    return TooLarge(f"A ZIP may hold at most {MAX_MEMBERS:,} files. Import fewer at a time.")


def _nested(name: str) -> InvalidInput:
    return InvalidInput(f"The ZIP holds another archive, {quoted(name)}. Unzip the outer one, and import its files.")
