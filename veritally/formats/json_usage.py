"""Usage sent as JSON objects with the generic table's fields."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any

from veritally.core.errors import InvalidInput, TooLarge
from veritally.core.text import quoted
from veritally.formats import generic
from veritally.formats.charges import Charge
from veritally.formats.columns import CellError, Columns, Conventions, column_key

MAX_ITEMS = 10_000

_INDEX = {column_key(field): index for index, field in enumerate(generic.FIELDS)}


def load_json(data: bytes) -> Any:
    """Parse JSON, keeping every fraction as a Decimal."""
    try:
        return json.loads(data, parse_float=Decimal, parse_constant=Decimal)
    except json.JSONDecodeError as error:
        message = f"Line {error.lineno}, column {error.colno}: this is not valid JSON ({error.msg})."
        raise InvalidInput(message, line=error.lineno, column=error.colno, cause=error.msg) from None
    except UnicodeDecodeError as error:
        raise InvalidInput(f"Byte {error.start + 1}: JSON must be UTF-8 text.") from None
    except RecursionError:
        raise TooLarge("The JSON is nested too deeply.") from None
    except (ValueError, InvalidOperation):
        raise TooLarge("The JSON holds a number with too many digits.") from None


def read_usage(body: Any, conventions: Conventions) -> tuple[list[Charge], list[str]]:
    """The charges in one object or an array of them, and notes on what was not read."""
    items = body if isinstance(body, list) else [body]
    if len(items) > MAX_ITEMS:
        raise TooLarge(f"A request takes at most {MAX_ITEMS:,} items; this one has {len(items):,}.")
    columns = Columns(generic.FIELDS, conventions, lambda: iter(()), typed=True)
    read = generic.FORMAT.reader(columns)
    charges, unused = [], set[str]()
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise InvalidInput(f"Item {number} must be a JSON object.", line=number, cause="not an object")
        try:
            charges.append(read(number, _cells(item, unused)))
        except CellError as error:
            message = f'Item {number}, field "{error.column}": {error.cause}.'
            raise InvalidInput(message, line=number, column=error.column, cause=error.cause) from None
    notes = [f"Fields not used: {', '.join(map(quoted, sorted(unused)[:20]))}."] if unused else []
    return [charge for charge in charges if isinstance(charge, Charge)], notes


def _cells(item: dict[str, Any], unused: set[str]) -> list[str]:
    cells = [""] * len(generic.FIELDS)
    for name, value in item.items():
        index = _INDEX.get(name, _INDEX.get(column_key(name)))
        if index is None:
            unused.add(name)
        elif isinstance(value, bool | list | dict):
            raise CellError(generic.FIELDS[index], "it must be text or a number")
        elif value is not None:
            if cells[index]:
                raise CellError(generic.FIELDS[index], "it is given twice")
            cells[index] = str(value)
    return cells
