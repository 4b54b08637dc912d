"""Policy versions as stored."""

from django.db import models

from veritally.chains.models import Record
from veritally.decisions.services import POLICIES


class PolicyVersion(Record):
    """The whole policy as it stood from one change to the next. Its seq is the version number."""

    book = POLICIES
    committed = ("seq", "decision", "document")

    document = models.TextField(help_text='JSON: {"rules": [...]}')

    class Meta(Record.Meta):
        pass
