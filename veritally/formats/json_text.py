"""JSON text as values, with every fraction a Decimal."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any

from veritally.core.errors import InvalidInput, TooLarge
from veritally.formats.size_limits import check_json

_DECODER = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal)


def load_json(data: str | bytes, first_line: int = 1) -> Any:
    try:
        text = data if isinstance(data, str) else data.decode("utf-8-sig")
        check_json(text)
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = error.lineno + first_line - 1
        message = f"Line {line}, column {error.colno}: this is not valid JSON ({error.msg})."
        raise InvalidInput(message, line=line, column=error.colno, cause=error.msg) from None
    except UnicodeDecodeError as error:
        raise InvalidInput(f"Byte {error.start + 1}: JSON must be UTF-8 text.") from None
    except RecursionError:
        raise TooLarge("The JSON is nested too deeply.") from None
    except (ValueError, InvalidOperation):
        raise TooLarge("The JSON holds a number with too many digits.") from None
