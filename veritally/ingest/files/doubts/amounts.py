"""Amounts that may be in another column, currency or unit than they are read in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from statistics import median_low

from veritally.core.money import NANOS_PER_CENT
from veritally.core.text import quoted
from veritally.formats import titles
from veritally.formats.columns import Formatted, column_key, is_blank
from veritally.formats.format import currency_meant
from veritally.formats.mapping import cost_titles, is_currency
from veritally.formats.numbers import CROWN, CROWNS, DOLLAR, DOLLARS, currency_named, is_figure, plainest_nanos
from veritally.ingest.files.doubts.table import Table
from veritally.ingest.files.memory import currency_said
from veritally.ingest.files.options import Parameter
from veritally.ingest.files.questions import Answer, Question
from veritally.pricing.valuing import NoPrice, NoRate, Valuer

_TIMES_LIST_PRICE = 20
_ROWS_PRICED = 100
_SOMEONE_ELSES = re.compile(r"\b(customer|client|user|home|reporting|team|department|dept|group|region|country)\b")
_ABOUT_UNITS = re.compile(r"\b(unit|scale|denomination|curr?(ency)?)s?\b")


def twin_cost_columns(table: Table) -> Iterator[Question]:
    twins = cost_titles(table.source.header)
    if len(set(map(column_key, twins))) > 1 and not table.options.mapping.keys() & {"cost", "price"}:
        yield _which_column(twins, list(map(_as_the_cost, twins)))


def second_money_column(table: Table) -> Iterator[Question]:
    title, options = table.money_title, table.options
    rivals = [] if options.month_columns else [each for each in table.unused if _is_a_rival(table, each)]
    if not rivals:
        return
    as_read = options.units.get("cost") or titles.unit_in(title) or "ones"
    label = quoted(title) if title else "None: price the tokens"
    answers = [Answer(label, [("map", f"cost={title}"), ("unit", f"cost={as_read}")])]
    named = None if "currency" in table.fields else titles.currency_in(title)
    for rival in rivals:
        answers.append(answer := _as_the_cost(rival))
        if named not in (None, DOLLAR, table.tenant.currency) and not titles.currency_in(rival):
            answers.append(Answer(f"{answer.label}, in {named}", [*answer.parameters, ("set", f"currency={named}")]))
    yield _which_column(list(filter(None, [title, *rivals])), answers)


def _is_a_rival(table: Table, title: str) -> bool:
    if not titles.may_be_the_charge(title):
        return False
    cells, books = table.cells(title), table.tenant.currency
    filled = [cell.strip() for cell in cells if not is_blank(cell)]
    if not filled or 5 * sum(map(is_figure, filled)) < 4 * len(filled):
        return False
    own, theirs = sum(map(plainest_nanos, table.cells(table.money_title))), sum(map(plainest_nanos, filled))
    if theirs and abs(own - 100 * theirs) <= abs(theirs):
        return not ("cost" in table.options.units or titles.unit_in(table.money_title))
    if table.options.mapping.keys() & {"cost", "price"} or titles.unit_in(title):
        return False
    rounding = min(NANOS_PER_CENT * len(cells), max(NANOS_PER_CENT, abs(theirs) // 200))
    is_the_total = set(map(plainest_nanos, filled)) == {own}
    # Under a title such as Total or Paid, whole numbers that are far from the costs count something else.
    is_a_count = all(map(str.isdigit, filled)) and own and not own <= 3 * theirs <= 9 * own
    is_a_count = is_a_count and "quantity" not in titles.suggested_fields(table.unused, priced=True)
    if abs(theirs - own) <= rounding or is_the_total or (is_a_count and not titles.names_money(title)):
        return False
    if (currency := titles.currency_in(title)) and "currency" in table.fields:  # It may convert the other rows.
        pairs = zip(table.rows, map(plainest_nanos, cells), strict=True)
        return any(row.currency == books and abs((row.nanos or 0) - its) >= NANOS_PER_CENT for (row, _), its in pairs)
    return currency in (None, DOLLAR, books)


def _as_the_cost(title: str) -> Answer:
    return Answer(quoted(title), [("map", f"cost={title}")])


def _which_column(found: list[str], answers: list[Answer]) -> Question:
    listed = f"{' and '.join(map(quoted, found))} {'each hold' if found[1:] else 'holds'} money."
    return Question("cost_column", f"{listed} Which is what was charged?", answers)


def disputed_currency(table: Table) -> Iterator[Question]:
    """The currency column is read, and something else says otherwise."""
    column, title = table.fields.get("currency"), table.money_title
    if not column or table.options.currency_from:
        return
    trusting = Answer(f"As the column {quoted(column)} says", [("currency_from", "column")])
    if titled := titles.currency_in(title):
        titled = currency_meant(titled, table.tenant.currency)
        if any(currency_meant(currency_named(v) or v.upper(), titled) != titled for v in table.values(column)):
            text = f"{quoted(title)} is in {titled} by its title, but {quoted(column)} says otherwise. Which is right?"
            yield Question("currency", text, [trusting, Answer(f"All in {titled}", [("map", "currency=")])])
    pairs = zip(table.rows, _formats(table), strict=True)
    if any(shown not in (None, DOLLAR, CROWN, row.currency) for (row, _), shown in pairs):
        text = f"Some amounts are formatted in another currency than {quoted(column)} says. Which is right?"
        yield Question("currency", text, [trusting, Answer("As they are formatted", [("currency_from", "format")])])
    cells, books = table.cells(column), table.tenant.currency
    named = {row.currency for (row, _), cell in zip(table.rows, cells, strict=True) if not is_blank(cell)}
    if named and books not in named and not is_blank(cells[0]) and any(map(is_blank, cells)) and not titled:
        answers = [
            Answer(f"In {books}", [("currency_from", "column")]),
            Answer("As the row above", [("fill_down", True)]),
        ]
        yield Question("currency", f"Some rows leave {quoted(column)} empty. Which currency are they in?", answers)


def unread_currency(table: Table) -> Iterator[Question]:
    options, books, read = table.options, table.tenant.currency, {row.currency for row, _ in table.rows}
    stated = "currency" in table.fields or titles.currency_in(table.money_title)
    if stated or "currency" in table.given.constants or options.currency_from:
        return
    for title in table.unused if "currency" not in options.mapping else ():
        if _holds_currencies(table, title):
            answers = [Answer(f"No, the amounts are in {' and '.join(sorted(read))}", [("map", "currency=")])]
            answers.append(Answer(f"Yes, as {quoted(title)} says", [("map", f"currency={title}")]))
            yield Question("currency", f"The column {quoted(title)} names currencies. Are they the amounts'?", answers)
    formats, assumed = _formats(table), options.constants.get("currency")
    if books not in DOLLARS and DOLLAR in formats and not assumed:
        answers = [
            Answer(f"No, in {books}", [("set", f"currency={books}")]),
            Answer("Yes", [("currency_from", "format")]),
        ]
        yield Question("currency", "Some amounts are formatted with $. Are they in US dollars?", answers)
    in_crowns = CROWN in formats or re.search(r"\bkr\b", " ".join([table.money_title, *table.source.texts]))
    if in_crowns and books not in CROWNS and not assumed:
        yield _which_currency("The amounts are in kr.", *CROWNS, books)
    said = currency_said(table.source)
    if (said != table.kept.get("currency_said")) if assumed else (said and currency_meant(said, books) not in read):
        cause = f"The text around the table mentions {said}." if said else f"An earlier such file was in {assumed}."
        if len(named := dict.fromkeys(filter(None, [assumed, books, said and currency_meant(said, books)]))) > 1:
            yield _which_currency(cause, *named)


def _formats(table: Table) -> list[str | None]:
    return [cell.currency if type(cell) is Formatted else None for cell in table.cells(table.money_title)]


def _holds_currencies(table: Table, title: str) -> bool:
    """`original_currency` belongs to `original_amount`, if there is one. A team may be called CAD."""
    words, is_named = set(titles.spaced(title).split()) - {"currency", "code"}, titles.names_currency_column(title)
    has_partner = any(words & set(titles.spaced(other).split()) for other in table.unused if other != title)
    if (is_named and has_partner) or _SOMEONE_ELSES.search(titles.spaced(title)):
        return False
    first = table.values(title, of_all_rows=False)
    if not (is_named or (any(map(currency_named, first)) and all(map(is_currency, first)))):
        return False
    named = {currency_named(value) or value.upper() for value in table.values(title) if is_currency(value)}
    return bool(named - {table.tenant.currency})


def _which_currency(cause: str, *currencies: str) -> Question:
    answers = [Answer(f"In {currency}", [("set", f"currency={currency}")]) for currency in currencies]
    return Question("currency", f"{cause} Which currency are they in?", answers)


def unit(table: Table) -> Iterator[Question]:
    about = [title for title in table.unused if _ABOUT_UNITS.search(titles.spaced(title))]
    texts = [*table.source.texts, *(cell for title in about for cell in table.values(title, of_all_rows=False))]
    named = next(filter(None, (titles.unit_in(text) for text in texts if "token" not in text.lower())), None)
    if "cost" in table.given.units or titles.unit_in(table.money_title):
        return
    if (assumed := table.options.units.get("cost")) is not None:
        if assumed not in ("ones", named) and currency_said(table.source) != table.kept.get("currency_said"):
            yield _which_unit("The text around the table is not that of an earlier such file.", assumed)
        return
    if named:
        yield _which_unit(f"The file mentions {named}.", named)
    for total in table.source.totals.missed:
        if total.nanos and abs(total.sum_above - 100 * total.nanos) <= 50 * NANOS_PER_CENT:
            cause = f"The rows come to 100 times the total on line {total.line}."
            yield _which_unit(cause, "cents", ("ignore_total", True))


def far_above_list_price(table: Table) -> Iterator[Question]:
    if "cost" in table.options.units or titles.unit_in(table.money_title):
        return
    # A call of a few tokens may have been rounded up to a cent.
    costed = [row for row, _ in table.rows if (row.nanos or 0) > NANOS_PER_CENT][:_ROWS_PRICED]
    valuer, ratios = Valuer(table.tenant), []
    for row in (row for row in costed if row.model and (row.input_tokens or row.output_tokens)):
        with suppress(NoPrice, NoRate):
            if listed := valuer.value(row._replace(nanos=None)).nanos:
                ratios.append(Fraction(valuer.value(row).nanos or 0, listed))
    if not ratios or (usual := median_low(ratios)) < _TIMES_LIST_PRICE:
        return
    alike = sum(usual / 3 <= ratio <= usual * 3 for ratio in ratios)
    likely = "cents" if usual <= 400 else "thousandths" if usual < 30_000 else "millionths"
    # One odd row says little, unless it is all there is and cents would explain it.
    if 5 * alike >= 4 * len(ratios) and (alike > 2 or (likely == "cents" and alike >= min(2, len(costed)))):
        yield _which_unit(
            f"Its costs are about {round(usual):,} times what their tokens come to at list price.", likely
        )


def _which_unit(cause: str, likely: str, *if_as_written: Parameter) -> Question:
    answers = [Answer("No, as they are written", [("unit", "cost=ones"), *if_as_written])]
    answers.append(Answer(f"Yes, in {likely}", [("unit", f"cost={likely}")]))
    return Question("unit", f"{cause} Are the amounts in {likely}?", answers)
