"""The file of a refused form, kept until its sender sends the form again. No page serves it."""

import secrets
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO

from django.conf import settings
from django.utils.crypto import salted_hmac

from veritally.core.errors import InvalidInput
from veritally.core.text import quoted
from veritally.home import private_file
from veritally.web.pages import PageContext


@dataclass(frozen=True)
class KeptFile:
    page: PageContext
    name: str
    token: str

    @classmethod
    def keep(cls, page: PageContext, name: str, content: bytes) -> "KeptFile":
        kept = cls(page, name, secrets.token_hex(16))
        private_file(kept._path).write_bytes(content)
        return kept

    @property
    def _path(self) -> Path:
        """Another person or tenant arrives at another name. What is left as `incoming-` is deleted after a day."""
        whose = ascii((self.page.tenant.pk, self.page.user.pk, self.name, self.token))
        return Path(settings.DATA_FOLDER, f"incoming-{salted_hmac(__name__, whose, algorithm='sha256').hexdigest()}")

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def open(self) -> tuple[str, IO[bytes]]:
        try:
            return self.name, BytesIO(self._path.read_bytes())
        except FileNotFoundError:
            message = f"The document {quoted(self.name)} is no longer kept. Attach it again."
            raise InvalidInput(message, code="document_gone") from None

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
