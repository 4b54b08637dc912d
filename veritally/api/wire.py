"""JSON in and out, with no float on the way."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import orjson
from django.conf import settings
from rest_framework.exceptions import UnsupportedMediaType
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request

from veritally.core.errors import TooLarge
from veritally.formats.json_text import load_json
from veritally.formats.readers.packing import PACKINGS, unpack

MAX_BODY_BYTES = 16 << 20


@contextmanager
def body_of(request: Request, max_bytes: int) -> Iterator[IO[bytes]]:
    """The body, unpacked if it is packed, in a file that has no name and goes when the request ends."""
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", *PACKINGS):
        raise UnsupportedMediaType(encoding, "A body is sent plain, or with Content-Encoding: gzip or deflate.")
    # DRF sees no body where there is no Content-Length, as when it comes in chunks.
    sent: Any = request._request
    with SpooledTemporaryFile(max_size=MAX_BODY_BYTES, dir=str(settings.DATA_FOLDER)) as file:
        if encoding in PACKINGS:
            unpack(sent, max_bytes, file.write, encoding)
        else:
            shutil.copyfileobj(sent, file)
        if file.tell() > max_bytes:
            raise TooLarge(f"A request's body is at most {max_bytes >> 20:,} MB.")
        file.seek(0)
        yield file


class ExactJsonParser(BaseParser):
    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        with body_of((parser_context or {})["request"], MAX_BODY_BYTES) as body:
            return load_json(body.read())


class ExactJsonRenderer(BaseRenderer):
    media_type, format, charset = "application/json", "json", None

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Mapping[str, Any] | None = None
    ) -> bytes:
        return orjson.dumps(data)


class AlwaysJson(BaseContentNegotiation):
    """The API speaks only JSON, so `curl -d` and a browser's Accept header both just work."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
