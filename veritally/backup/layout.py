"""What a backup holds. It is a stored format: a later version must still read every earlier one.

A zip of `manifest.json`, and `tables/NAME.jsonl` with one JSON array for each row. A date or time is ISO text,
bytes are Base64, and a JSON column is its text, so that no row depends on the database that it came from.
"""

from dataclasses import dataclass
from typing import Any

from django.apps.registry import Apps
from django.db import models

FORMAT = 1
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    format: int
    version: str
    made_at: str
    migrations: list[list[str]]
    """Each as its app and name. A restore builds the tables as these left them, and migrates on from there."""
    tables: dict[str, dict[str, Any]]
    """Each table's `columns`, and its count of `rows`."""
    secret_key: str

    @property
    def rows(self) -> int:
        return sum(table["rows"] for table in self.tables.values())


def member_of(table: str) -> str:
    return f"tables/{table}.jsonl"


def stored_models(apps: Apps) -> dict[str, type[models.Model]]:
    found = apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in found if model._meta.managed and not model._meta.proxy}


def stored_fields(model: type[models.Model]) -> dict[str, models.Field]:
    return {str(field.column): field for field in model._meta.local_concrete_fields if not field.generated}
