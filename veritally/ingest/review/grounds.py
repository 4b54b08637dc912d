"""Why a write needs a second person."""

from enum import Enum


class Ground(Enum):
    """The value follows "It"."""

    UNDOES = "reverses what was booked"
    REPLACES = "replaces what was booked"
    NEGATIVE = "has negative rows"
    LOWERS = "lowers booked amounts"
    BOOKS_HELD = "books held rows"
    SETS_ASIDE = "leaves held rows out of the books"
    SHIFTS = "moves an approved true-up to another account"
