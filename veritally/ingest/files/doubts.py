"""Signs that the plain reading of a table of unknown origin is wrong.

Scripts import such tables too, so a sign counts only where a careful person would stop and ask. An option that
settles the point, given now or remembered, is the answer already.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from statistics import median_low

from veritally.core.money import NANOS_PER_CENT, rounded_text
from veritally.core.patterns import literal, matches
from veritally.core.text import counted, printable, quoted
from veritally.formats import generic, titles
from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, Formatted, column_key, is_blank
from veritally.formats.format import currency_meant
from veritally.formats.mapping import cost_titles, is_currency
from veritally.formats.numbers import DOLLAR, DOLLARS, currency_named, is_figure, plainest_nanos
from veritally.formats.readers.source import SAMPLE_ROWS, Source
from veritally.formats.services import is_generative
from veritally.formats.vendors.bills import ALL_SERVICES, ServiceUnknown
from veritally.ingest.files.memory import Kept, currency_said
from veritally.ingest.files.options import EVERY_SHEET, ImportOptions, Parameter
from veritally.ingest.files.questions import Answer, Question
from veritally.pricing.valuing import NoPrice, NoRate, Valuer
from veritally.tenants.models import Tenant

_TIMES_LIST_PRICE = 20
_ROWS_PRICED = 100
_MAX_ANSWERS = 24
_SERVICE_TITLE = re.compile(r"(service|product|meter)( (name|description|category|code))?|category")
_NOT_AI = re.compile(
    r"\b(ec2|s3|rds|ebs|eks|vpc|cloudfront|cloudwatch|dynamodb|elastic (compute|load)|simple storage|compute engine|"
    r"cloud (storage|run|sql|logging)|bigquery|kubernetes engine|virtual (machines?|network)|sql database)\b|"
    r"^(amazon|aws|azure) (?!.*\b(ai|sagemaker|cognitive|speech|learning|textract|comprehend|transcribe|polly)\b)\w",
    re.IGNORECASE,
)
_OTHER_SOFTWARE = re.compile(
    "slack|zoom|figma|salesforce|hubspot|dropbox|atlassian|jira|docusign|adobe|wework|uber|datadog|zendesk|gusto",
    re.IGNORECASE,
)


@dataclass
class Doubts:
    tenant: Tenant
    source: Source
    given: ImportOptions
    options: ImportOptions
    """Those given, with what is remembered."""
    kept: Kept

    def before_reading(self) -> Iterator[Question]:
        yield from self._sheets()
        twins = cost_titles(self.source.header) if self.source.format is generic.FORMAT else []
        if len(set(map(column_key, twins))) > 1 and not self.options.mapping.keys() & {"cost", "price"}:
            yield _which_column(twins)

    def after_reading(self) -> Iterator[Question]:
        if self.source.format is generic.FORMAT:
            yield from self._money_columns()
            yield from self._currencies()
            yield from self._units()
        yield from self._total_rows()
        if self.source.format is generic.FORMAT:
            yield from self._services()
            yield from self._repeated_ids()
            yield from self._stated_total()

    @cached_property
    def _rows(self) -> list[tuple[Charge, Cells]]:
        return [(row, each.cells) for each in self.source.sample for row in each.read if isinstance(row, Charge)]

    @property
    def _fields(self) -> dict[str, str]:
        return self.source.findings.fields

    @property
    def _money_title(self) -> str:
        return self._fields.get("cost") or self._fields.get("price") or ""

    @property
    def _unused(self) -> list[str]:
        all_titles = self.source.titles
        return [t for t in all_titles if t and t not in self._fields.values() and all_titles.count(t) == 1]

    def _cells(self, title: str) -> list[str]:
        """The column's cells in the sample, beside `_rows`."""
        index = self.source.titles.index(title) if title in self.source.titles else None
        return [cells[index] if index is not None and index < len(cells) else "" for _, cells in self._rows]

    def _values(self, title: str) -> set[str]:
        """All that the column holds, unless it is free text."""
        values = {cell.strip() for cell in self._cells(title)}
        for (cell,) in self.source.columns([title]) if len(self.source.sample) >= SAMPLE_ROWS else ():
            if len(values) > SAMPLE_ROWS:
                break
            values.add(cell.strip())
        return {value for value in values if not is_blank(value)}

    def _sheets(self) -> Iterator[Question]:
        source, given = self.source, self.given
        others = {name: other for name, other in source.sheets.items() if name != source.sheet}
        if not others or given.sheet:
            return
        rivals = [name for name, other in others.items() if other.known or not source.known]
        if not (rivals or given.mapping or self.kept.get("other_sheets") == sorted(others)):
            rivals = [name for name, other in others.items() if _looks_like_charges(other) and self._differs(other)]
        if not rivals:
            listed = ", ".join(map(quoted, others))
            source.findings.note(
                "sheets_left_out", f"Only the sheet {quoted(source.sheet or '')} is read, not {listed}.", "sheet"
            )
            return
        names = [name for name in source.sheets if name in (source.sheet, *rivals)]
        answers = [Answer(f"The sheet {quoted(name)}", [("sheet", name), *self._mapping_for(name)]) for name in names]
        if all(sheet.known for sheet in map(source.sheets.__getitem__, names)):
            answers.insert(0, Answer("All of them", [("sheet", EVERY_SHEET)]))
        listed = " and ".join(map(quoted, names))
        yield Question(
            "sheet", f"The sheets {listed} each hold a table. Which is to be booked?", answers[:_MAX_ANSWERS]
        )

    def _mapping_for(self, name: str) -> list[Parameter]:
        sheet = self.source.sheets[name]
        suggested = {} if sheet.known or not _looks_like_charges(sheet) else titles.suggested_fields(sheet.titles)
        return [("map", f"{field}={title}") for field, title in suggested.items()]

    def _differs(self, other: Source) -> bool:
        """A summary of the same rows has their total among its figures, or as their sum."""
        own, theirs = (_plain_costs(sheet) for sheet in (self.source, other))
        totals = {*own[-1:], sum(own), sum(own[:-1])} - {0}
        return all(abs(one - two) >= NANOS_PER_CENT for one in totals for two in (*theirs[-1:], sum(theirs)))

    def _money_columns(self) -> Iterator[Question]:
        if self.options.month_columns:
            return
        costs = [plainest_nanos(cell) for cell in self._cells(self._money_title)]
        rivals = []
        for title in filter(titles.may_be_the_charge, self._unused):
            cells, currency = self._cells(title), titles.currency_in(title)
            filled = [cell for cell in cells if not is_blank(cell)]
            if not filled or 5 * sum(map(is_figure, filled)) < 4 * len(filled) or self._counts_tokens(cells):
                continue
            theirs = sum(map(plainest_nanos, filled))
            in_cents = "cost" not in self.options.units and theirs and abs(sum(costs) - 100 * theirs) <= abs(theirs)
            is_copy = currency not in (None, DOLLAR, self.tenant.currency) or titles.unit_in(title)
            same = abs(theirs - sum(costs)) <= min(NANOS_PER_CENT * len(costs), max(NANOS_PER_CENT, abs(theirs) // 200))
            chosen = self.options.mapping.keys() & {"cost", "price"}
            if (in_cents and not titles.unit_in(self._money_title)) or not (
                is_copy or same or chosen or self._converts(title)
            ):
                rivals.append(title)
        if not rivals:
            return
        title, question = self._money_title, _which_column([self._money_title, *rivals])
        plain = Answer("None: price the tokens", [("map", "cost=")])
        answers = [question.answers[0]._replace(parameters=[("map", f"cost={title}"), self._unit]) if title else plain]
        named = titles.currency_in(title) if "currency" not in self._fields else None
        for rival, answer in zip(rivals, question.answers[1:], strict=False):
            answers.append(answer)
            if named and not titles.currency_in(rival) and named not in (DOLLAR, self.tenant.currency):
                answers.append(
                    Answer(f"{answer.label}, in {named}", [*answer.parameters, ("set", f"currency={named}")])
                )
        yield question._replace(answers=answers)

    @property
    def _unit(self) -> Parameter:
        return "unit", f"cost={self.options.units.get('cost') or titles.unit_in(self._money_title) or 'ones'}"

    def _counts_tokens(self, cells: list[str]) -> bool:
        sums = (str((row.input_tokens or 0) + (row.output_tokens or 0)) for row, _ in self._rows)
        return all(re.sub("[^0-9]", "", cell) == tokens for cell, tokens in zip(cells, sums, strict=True))

    def _converts(self, title: str) -> bool:
        """Whether it only gives in another currency the rows that state their own."""
        pairs = zip(self._rows, self._cells(title), strict=True)
        return bool(titles.currency_in(title)) and "currency" in self._fields and all(
            row.currency != self.tenant.currency or abs((row.nanos or 0) - plainest_nanos(cell)) < NANOS_PER_CENT
            for (row, _), cell in pairs
        )  # fmt: skip

    def _currencies(self) -> Iterator[Question]:
        options, column, title = self.options, self._fields.get("currency"), self._money_title
        read, titled = {row.currency for row, _ in self._rows}, titles.currency_in(title)
        titled = titled and currency_meant(titled, self.tenant.currency)
        formats = [cell.currency if type(cell) is Formatted else None for cell in self._cells(title)]
        if column and not options.currency_from:
            trusting = Answer(f"As the column {quoted(column)} says", [("currency_from", "column")])
            if titled and any(
                currency_meant(currency_named(v) or v.upper(), titled) != titled for v in self._values(column)
            ):
                text = (
                    f"{quoted(title)} is in {titled} by its title, but {quoted(column)} says otherwise. Which is right?"
                )
                yield Question("currency", text, [trusting, Answer(f"All in {titled}", [("map", "currency=")])])
            if any(
                shown not in (None, DOLLAR, row.currency) for (row, _), shown in zip(self._rows, formats, strict=True)
            ):
                text = f"Some amounts are formatted in another currency than {quoted(column)} says. Which is right?"
                yield Question(
                    "currency", text, [trusting, Answer("As they are formatted", [("currency_from", "format")])]
                )
        if column or titled or "currency" in self.given.constants or options.currency_from:
            return
        books = self.tenant.currency
        as_books = [("set", f"currency={books}"), ("map", "currency=")]
        for other in self._unused if "currency" not in options.mapping else ():
            if self._holds_currencies(other):
                answers = [Answer(f"No, the amounts are in {' and '.join(sorted(read))}", [("map", "currency=")])]
                answers.append(Answer(f"Yes, as {quoted(other)} says", [("map", f"currency={other}")]))
                yield Question(
                    "currency", f"The column {quoted(other)} names currencies. Are they the amounts' own?", answers
                )
        if books not in DOLLARS and DOLLAR in formats and "currency" not in options.constants:
            answers = [Answer(f"No, they are in {books}", as_books), Answer("Yes", [("currency_from", "format")])]
            yield Question("currency", "Some amounts are formatted with $. Are they in US dollars?", answers)
        said, assumed = currency_said(self.source), options.constants.get("currency")
        if (said != self.kept.get("currency_said")) if assumed else (said and currency_meant(said, books) not in read):
            named = dict.fromkeys(filter(None, [assumed, books, said and currency_meant(said, books)]))
            cause = f"The text around the table mentions {said}." if said else f"An earlier such file was in {assumed}."
            answers = [Answer(f"In {currency}", [("set", f"currency={currency}")]) for currency in named]
            if len(answers) > 1:
                yield Question("currency", f"{cause} Which currency are the amounts in?", answers)

    def _holds_currencies(self, title: str) -> bool:
        """`original_currency` belongs to `original_amount`, if there is one. A team may be called PHP."""
        words, is_named = set(titles.spaced(title).split()) - {"currency", "code"}, titles.names_currency_column(title)
        if is_named and any(words & set(titles.spaced(other).split()) for other in self._unused if other != title):
            return False
        first = {cell.strip() for cell in self._cells(title) if not is_blank(cell)}
        if not (is_named or (any(map(currency_named, first)) and all(map(is_currency, first)))):
            return False
        named = {currency_named(value) or value.upper() for value in self._values(title) if is_currency(value)}
        return bool(named - {self.tenant.currency})

    def _units(self) -> Iterator[Question]:
        if "cost" in self.options.units or titles.unit_in(self._money_title):
            return
        about = [
            t for t in self._unused if re.search(r"\b(unit|scale|denomination|curr?(ency)?)s?\b", titles.spaced(t))
        ]
        texts = [*self.source.texts, *(cell for title in about for cell in set(self._cells(title)))]
        if unit := next(filter(None, (titles.unit_in(text) for text in texts if "token" not in text.lower())), None):
            yield _which_unit(f"The file mentions {unit}.", unit)
        for total in self.source.totals.missed:
            if total.nanos and abs(total.sum_above - 100 * total.nanos) <= 50 * NANOS_PER_CENT:
                yield _which_unit(
                    f"The rows come to 100 times the total on line {total.line}.", "cents", ("ignore_total", True)
                )
        yield from self._far_above_list_price()

    def _far_above_list_price(self) -> Iterator[Question]:
        # A call of a few tokens may have been rounded up to a cent.
        costed = [row for row, _ in self._rows if (row.nanos or 0) > NANOS_PER_CENT][:_ROWS_PRICED]
        valuer, ratios = Valuer(self.tenant), []
        for row in costed:
            with suppress(NoPrice, NoRate):
                if row.model and (row.input_tokens or row.output_tokens):
                    listed = valuer.value(row._replace(nanos=None)).nanos
                    ratios += [Fraction(valuer.value(row).nanos or 0, listed)] if listed else []
        if not ratios or (usual := median_low(ratios)) < _TIMES_LIST_PRICE:
            return
        alike = sum(usual / 3 <= ratio <= usual * 3 for ratio in ratios)
        cause = f"Its costs are about {round(usual):,} times what their tokens come to at list price."
        unit = "cents" if usual <= 400 else "thousandths" if usual < 30_000 else "millionths"
        # One odd row says little, unless it is all there is and cents would explain it.
        if 5 * alike >= 4 * len(ratios) and (alike > 1 or (unit == "cents" and len(costed) == 1)):
            yield _which_unit(cause, unit)

    def _total_rows(self) -> Iterator[Question]:
        if self.options.total_rows or not (found := self.source.totals.doubtful):
            return
        first, lines = found[0], ",".join(str(total.line) for total in found[:50])
        what = quoted(first.label) if first.label else "a row without a name"
        text = f"Line {first.line}, {what}, looks like a total: it is {rounded_text(first.nanos)}"
        text += f", and the rows above it come to {rounded_text(first.sum_above)}." if first.sum_above else "."
        text += f" So {'does' if len(found) == 2 else 'do'} {counted(len(found) - 1, 'more row')}." * (len(found) > 1)
        leading: list[Parameter] = [("skip_line", lines)] * any(total.leads for total in found)
        answers = [Answer("No, book it as a charge", [("total_rows", "book")])]
        answers.append(Answer("Yes, leave it out", [("total_rows", "skip"), *leading]))
        yield Question("total_rows", f"{text} Is it a total?", answers)

    def _services(self) -> Iterator[Question]:
        provider, mapped_title = self._fields.get("provider"), self._fields.get("service")
        named = [t for t in self.source.titles if t == provider or _SERVICE_TITLE.fullmatch(titles.spaced(t))]
        for title in [mapped_title] if mapped_title else named if "service" not in self.options.mapping else ():
            is_other = _OTHER_SOFTWARE.fullmatch if title == provider else _NOT_AI.search
            filtered = title == provider or self.options.only or self.options.without or self.options.skip_lines
            values = {cell.strip() for cell in self._cells(title)} if filtered else self._values(title)
            unchosen = sorted(v for v in values if v and not any(matches(each, v) for each in self.options.services))
            others = [name for name in unchosen if is_other(name) and not is_generative(name)]
            if not others:
                continue
            mapped: Parameter = ("map", f"service={title}")
            answers = [Answer("All of them", [mapped, *(("include_service", literal(name)) for name in others)])]
            plain = [name for name in unchosen if not is_generative(name)]
            choices = {f"All but {_some(others)}": others, "Only the generative AI services": plain}
            for label, names in list(choices.items())[: 1 + (others != plain != unchosen)]:
                answers.append(Answer(label, [mapped, *(("exclude_service", literal(name)) for name in names)]))
            text = f"The column {quoted(title)} names services that are not AI: {_some(others)}."
            yield Question("services", f"{text} Which are to be booked?", answers)

    def _repeated_ids(self) -> Iterator[Question]:
        """In a log, an id that comes again is the same call. In someone's sheet it may be an invoice's number."""
        if "id" in self.options.mapping or "id" not in self._fields:
            return
        rows = [(row.identity, row.nanos) for row, _ in self._rows if row.identity]
        if len(ids := {identity for identity, _ in rows}) == len(rows):
            return
        totals = self.source.totals
        if (totals.stated and not totals.missed) or (self.options.mapping and len(set(rows)) > len(ids)):
            title = self._fields["id"]
            answers = [Answer("The same charge: book the largest", [("map", f"id={title}")])]
            answers.append(Answer("Separate charges", [("map", "id=")]))
            yield Question("ids", f"Some rows have the same {quoted(title)}. Are they the same charge?", answers)

    def _stated_total(self) -> Iterator[Question]:
        """A total over several currencies was converted at a rate that the file does not give."""
        totals = self.source.totals
        if totals.missed and not self.options.ignore_total and sum(map(bool, totals.sums.values())) <= 1:
            line, _, stated, found, *_ = totals.missed[0]
            text = f"Line {line} states a total of {rounded_text(stated)}, but its rows come to {rounded_text(found)}."
            advice = "If rows are missing or wrong, correct the file. Or are the rows right?"
            yield Question("stated_total", f"{text} {advice}", [Answer("The rows are right", [("ignore_total", True)])])


def about_a_service(unknown: ServiceUnknown) -> Question:
    """For a cloud's report that is grouped too coarsely to tell."""
    service = unknown.details["service"]
    answers = [Answer("All of it is AI: book it", [("include_service", literal(service))])]
    answers += [Answer("Leave it out", [("exclude_service", literal(service))])] * (service != ALL_SERVICES)
    return Question("services", unknown.message, answers)


def _which_column(found: list[str]) -> Question:
    named = " and ".join(map(quoted, filter(None, found)))
    text = f"{named} {'each hold' if all(found) or found[2:] else 'holds'} money. Which is what was charged?"
    return Question(
        "cost_column", text, [Answer(quoted(title), [("map", f"cost={title}")]) for title in found[:_MAX_ANSWERS]]
    )


def _which_unit(cause: str, unit: str, *if_as_written: Parameter) -> Question:
    answers = [Answer("No, as they are written", [("unit", "cost=ones"), *if_as_written])]
    answers.append(Answer(f"Yes, in {unit}", [("unit", f"cost={unit}")]))
    return Question("unit", f"{cause} Are the amounts in {unit}?", answers)


def _looks_like_charges(sheet: Source) -> bool:
    suggested = titles.suggested_fields(sheet.titles)
    return "cost" in suggested and bool(suggested.keys() & {"date", "month"})


def _plain_costs(sheet: Source) -> list[int]:
    title = next(iter(cost_titles(sheet.titles) or filter(titles.may_be_the_charge, sheet.titles)), None)
    return [nanos for (cell,) in (sheet.columns([title]) if title else ()) if (nanos := plainest_nanos(cell))]


def _some(names: list[str]) -> str:
    return printable(", ".join(name[:60] for name in names[:4])) + f" and {len(names) - 4:,} more" * (len(names) > 4)
