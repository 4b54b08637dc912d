"""Giving a tenant segments."""

from ledger.segments import add_value, create_segment
from veritally.tenants.roles import COMMAND_LINE


def open_segment(books, key, *, required=False, **names):
    create_segment(books.tenant, COMMAND_LINE, key=key, required=required)
    for code, name in names.items():
        add_value(books.tenant, COMMAND_LINE, segment=key, code=code, name=name)


def open_departments(books, *, required=False):
    open_segment(books, "department", required=required, ENG="Engineering", SALES="Sales", SUPPORT="Support")
