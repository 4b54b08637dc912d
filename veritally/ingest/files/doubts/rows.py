"""Rows that may be no AI charge: totals, balances, budgets, refunds without a sign, and other services."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from veritally.core.errors import InvalidInput
from veritally.core.money import NANOS_PER_CENT, rounded_text
from veritally.core.patterns import literal, matches
from veritally.core.text import counted, printable, quoted
from veritally.formats import titles
from veritally.formats.charges import Charge
from veritally.formats.columns import is_blank
from veritally.formats.services import is_generative
from veritally.formats.vendors.bills import ALL_SERVICES
from veritally.ingest.files.doubts.table import Table
from veritally.ingest.files.options import Parameter
from veritally.ingest.files.questions import Answer, Question

_BALANCE = re.compile(
    r"(opening|closing|previous) balance|balance( (due|[bc]/?f|brought|carried).*)?|(brought|carried) forward|"
    r"amount (due|payable)|(net|gross)( amount)?",
    re.IGNORECASE,
)
_AFTER_A_TOTAL = re.compile(r"average|avg|mean|budget|remaining|variance|forecast|max|min", re.IGNORECASE)
_FOR_EVERYTHING = re.compile(r"|\(?all\)?( .*)?|null|overall", re.IGNORECASE)
_KIND_TITLE = re.compile(r"(\w+ )?(type|kind|status|scenario|version)|d[re]\w*\W*cr\w*")
_NOT_SPENT = re.compile(r"budget|forecast|plan(ned)?|void(ed)?|draft|quote", re.IGNORECASE)
_REFUNDED = re.compile(r"credit( (note|memo))?|refund(ed)?|cr", re.IGNORECASE)
_SERVICE_TITLE = re.compile(r"(.*\W)?(service|product|meter)( (name|description|category|code))?|category")
_SELLER_TITLE = re.compile(r"provider|vendor|supplier|merchant|payee|description|item")
_CLOUD = re.compile(
    r"\b(ec2|s3|rds|ebs|eks|vpc|cloud ?front|cloud ?watch|dynamo ?db|elastic (compute|load)|simple storage|"
    r"compute engine|cloud (storage|run|sql|logging)|big ?query|kubernetes engine|virtual (machines?|network)|"
    r"sql database)\b|^(travel|meals|rent|payroll|actions|codespaces)$|"
    r"^(amazon|aws|azure) (?!.*\b(ai|sage ?maker|cognitive|speech|learning|textract|comprehend|transcribe|polly)\b)\w"
)
_SELLERS = re.compile(
    "slack|zoom|figma|salesforce|hubspot|dropbox|atlassian|jira|docusign|adobe|wework|uber|datadog|zendesk|gusto|"
    "(amazon|aws) (ec2|s3|rds)"
)


def labelled_totals(table: Table) -> Iterator[Question]:
    if table.options.total_rows or not (found := table.source.totals.doubtful):
        return
    first = found[0]
    text = f"Line {first.line}{f', {quoted(first.label)},' * bool(first.label)} looks like a total: it is "
    text += rounded_text(first.nanos) + f", and the rows above it come to {rounded_text(first.sum_above)}" * bool(
        first.sum_above
    )
    lines = [total.line for total in found] * any(total.leads for total in found)
    yield _whether_totals(f"{text}.", len(found), [("total_rows", "skip"), *_skipping(lines)])


def unlabelled_totals(table: Table) -> Iterator[Question]:
    """A pivot table or a query's rollup names its totals as it does its rows, so only the sums show them."""
    if table.options.total_rows == "book" or not (table.is_whole and table.rows):
        return
    nanos, texts = Counter[int](), dict[int, list[str]]()
    for row, cells in table.rows:
        nanos[row.line] += row.nanos or 0
        texts[row.line] = [cell.strip() for cell in cells]
    lines = list(nanos)
    # The last total or heading that has charges above it.
    parting = max(
        (row.line for row in table.source.sample if row.line not in nanos and row.line < lines[-1]), default=0
    )
    after = [line for line in lines if lines[0] < parting < line]
    found = [line for line in lines if any(map(_BALANCE.fullmatch, texts[line]))]
    found += [line for line in after if any(map(_AFTER_A_TOTAL.fullmatch, texts[line]))]
    if not found and _is_a_summary(table, parting) and _is_near(2 * sum(nanos[n] for n in after), nanos.total()):
        found = after
    for order in (lines, lines[::-1]) if not found else ():
        heads = [order[place] for place in _heads([nanos[line] for line in order])]
        if heads and _stand_out(heads, texts, len(set(nanos.values()))):
            found = heads
            break
    if found and len(found) < len(lines):
        text = (
            f"Line {min(found)} looks like a total or a balance, not a charge: it is {rounded_text(nanos[min(found)])}."
        )
        yield _whether_totals(text, len(found), _skipping(found))


def _is_a_summary(table: Table, line: int) -> bool:
    """Whether the heading on this line announces one."""
    heading = (" ".join(row.cells) for row in table.source.sample if row.line == line)
    return bool(re.search(r"summary|totals|recap|\bby \w", next(heading, ""), re.IGNORECASE))


def _heads(amounts: Sequence[int]) -> list[int]:
    """The places of the totals, if every row is a total of the next few or one of those. A grand total may lead."""
    for start in (0, 1):
        heads, place = list[int](), start
        while place < len(amounts):
            end, total = place + 1, 0
            while end < len(amounts) and not (end > place + 1 and _is_near(total, amounts[place])):
                end, total = end + 1, total + amounts[end]
            if not (amounts[place] and _is_near(total, amounts[place])):
                break
            heads, place = [*heads, place], end
        else:
            is_grand = start and _is_near(amounts[0], sum(amounts[head] for head in heads))
            if len(amounts) - start > 2 * len(heads) and (is_grand or not start):
                return [0] * start + heads
    return []


def _stand_out(heads: list[int], texts: dict[int, list[str]], different_amounts: int) -> bool:
    """Round or repeated amounts add up by chance, so the sums need many rows or a name of another sort."""
    others = [cells for line, cells in texts.items() if line not in heads]
    names = [index for index, cell in enumerate(others[0]) if all(row[index][:1].isalpha() for row in others)]
    if not names:
        return False
    for_everything = all(any(_FOR_EVERYTHING.fullmatch(texts[line][i]) for i in names) for line in heads)
    if any(_FOR_EVERYTHING.fullmatch(row[index]) for row in others for index in names):
        return False
    is_new = all(any(texts[line][i] not in (row[i] for row in others) for i in names) for line in heads)
    return (for_everything and (len(others) > 2 or len(names) == 1)) or (
        is_new and len(others) > 2 and different_amounts > 3
    )


def _is_near(one: int, other: int) -> bool:
    return abs(one - other) < NANOS_PER_CENT


def _skipping(lines: Sequence[int]) -> list[Parameter]:
    return [("skip_line", ",".join(map(str, sorted(set(lines)))))] * bool(lines)


def _whether_totals(cause: str, count: int, leaving_out: list[Parameter]) -> Question:
    cause += f" So {'does' if count == 2 else 'do'} {counted(count - 1, 'more row')}." * (count > 1)
    answers = [Answer("No, book it as a charge", [("total_rows", "book")]), Answer("Yes, leave it out", leaving_out)]
    return Question("total_rows", f"{cause} Is it a total?", answers)


def kinds_of_row(table: Table) -> Iterator[Question]:
    for title in (t for t in table.unused if _KIND_TITLE.fullmatch(titles.spaced(t)) and not table.is_filtered_by(t)):
        positive = {
            cell.strip() for (row, _), cell in zip(table.rows, table.cells(title), strict=True) if (row.nanos or 0) > 0
        }
        unspent, refunded = (sorted(filter(kind.fullmatch, positive)) for kind in (_NOT_SPENT, _REFUNDED))
        if unspent or (refunded and len(positive) > len(refunded)):
            meant: list[Parameter] = [("without", f"{title}={literal(value)}") for value in unspent]
            meant += [("refunds", f"{title}={literal(value)}") for value in refunded]
            labels = [f"leave out {_some(unspent)}"] * bool(unspent) + [f"take {_some(refunded)} off"] * bool(refunded)
            answers = [
                Answer("Yes, book all as written", [("only", f"{title}=*")]),
                Answer(f"No, {' and '.join(labels)}", meant),
            ]
            text = f"The column {quoted(title)} marks some rows as {_some([*unspent, *refunded])}. Are they spend?"
            yield Question("kinds_of_row", text, answers)


def other_services(table: Table) -> Iterator[Question]:
    options, mapped = table.options, table.fields.get("service")
    for title in [mapped] if mapped else table.source.titles if "service" not in options.mapping else ():
        of_services = title == mapped or bool(_SERVICE_TITLE.fullmatch(titles.spaced(title)))
        of_sellers = title == table.fields.get("provider") or bool(_SELLER_TITLE.fullmatch(titles.spaced(title)))
        if not (of_services or of_sellers) or (title != mapped and title in table.source.findings.segment_titles):
            continue
        narrowed = options.only or options.without or options.skip_lines
        values = table.values(title, of_all_rows=not (narrowed or of_sellers))
        unchosen = sorted(value for value in values if not any(matches(each, value) for each in options.services))
        plain = [name for name in unchosen if not is_generative(titles.spaced(name))]
        is_other = _SELLERS.fullmatch if of_sellers else _CLOUD.search
        if not (others := [name for name in plain if is_other(titles.spaced(name))]):
            continue
        choices = [("All of them", "include_service", others), (f"All but {_some(others)}", "exclude_service", others)]
        choices += [("Only the generative AI services", "exclude_service", plain)] * (others != plain != unchosen)
        answers = [
            Answer(label, [("map", f"service={title}"), *((option, literal(name)) for name in names)])
            for label, option, names in choices
        ]
        text = f"The column {quoted(title)} names services that are not AI: {_some(others)}. Which are to be booked?"
        yield Question("services", text, answers)


def hidden_service(unknown: InvalidInput) -> Question:
    """For a cloud's report that is grouped too coarsely to tell."""
    service = unknown.details["service"]
    answers = [Answer("All of it is AI: book it", [("include_service", literal(service))])]
    answers += [Answer("Leave it out", [("exclude_service", literal(service))])] * (service != ALL_SERVICES)
    return Question("services", unknown.message, answers)


def empty_dates(table: Table) -> Iterator[Question]:
    """For a file that was refused. Merged cells and pivot tables give a date only on the first of its rows."""
    sample, title = table.source.sample, table.fields.get("date")
    bad = [row for row in sample if row.error]
    if table.options.fill_down or not (bad and title and table.rows) or table.source.titles.count(title) != 1:
        return
    index, first = (
        table.source.titles.index(title),
        next(r.line for r in sample if any(isinstance(e, Charge) for e in r.read)),
    )
    if all(row.line > first and row.cells[index:] and is_blank(row.cells[index]) for row in bad) and bad[1:]:
        answers = [Answer("Yes", [("fill_down", True)]), Answer("No, leave them out", _skipping([r.line for r in bad]))]
        text = f"Line {bad[0].line} and {counted(len(bad) - 1, 'more row')} have no date. Is it that of the row above?"
        yield Question("empty_dates", text, answers)


def repeated_ids(table: Table) -> Iterator[Question]:
    """In a log, an id that comes again is the same call. In someone's sheet it may be an invoice's number."""
    rows = [(row.identity, row.nanos) for row, _ in table.rows if row.identity]
    ids, totals = {identity for identity, _ in rows}, table.source.totals
    if "id" in table.options.mapping or len(ids) == len(rows):
        return
    if (totals.stated and not totals.missed) or (table.options.mapping and len(set(rows)) > len(ids)):
        title = table.fields["id"]
        answers = [Answer("The same charge: book the largest", [("map", f"id={title}")])]
        answers.append(Answer("Separate charges", [("map", "id=")]))
        yield Question("ids", f"Some rows have the same {quoted(title)}. Are they the same charge?", answers)


def missed_total(table: Table) -> Iterator[Question]:
    """A total over several currencies was converted at a rate that the file does not give."""
    totals = table.source.totals
    if totals.missed and not table.options.ignore_total and sum(map(bool, totals.sums.values())) <= 1:
        line, _, stated, found, _ = totals.missed[0]
        text = f"Line {line} states a total of {rounded_text(stated)}, but its rows come to {rounded_text(found)}."
        advice = "If rows are missing or wrong, correct the file. Or are the rows right?"
        yield Question("stated_total", f"{text} {advice}", [Answer("The rows are right", [("ignore_total", True)])])


def _some(names: list[str]) -> str:
    return printable(", ".join(name[:60] for name in names[:4])) + f" and {len(names) - 4:,} more" * (len(names) > 4)
