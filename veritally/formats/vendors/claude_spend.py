"""The spend report of Claude Team and Enterprise: a total for each user, product and model, with no dates."""

from collections.abc import Set

from veritally.core.hashing import fingerprint
from veritally.formats.charges import Charge
from veritally.formats.columns import Cells, Columns
from veritally.formats.format import RowReader, TableFormat, priced
from veritally.formats.vendors.periods import period_of_file

_NET = "total_net_spend_usd"


def _claims(keys: Set[str]) -> bool:
    """With a date added, it is a sheet of one's own."""
    return bool(keys & {"totalnetspendusd", "totalgrossspendusd"}) and not keys & {"date", "timestamp", "month"}


def _reader(columns: Columns) -> RowReader:
    columns.require(_NET)
    period, net = period_of_file(columns), columns.amount(_NET)
    read_texts = columns.texts(("user_email",), ("account_uuid",), ("product",), ("model",))
    prompt, completion = columns.count("total_prompt_tokens"), columns.count("total_completion_tokens")

    def read(line: int, cells: Cells) -> Charge:
        code, nanos = priced(net(cells), "USD", "USD")
        email, account, product, model = read_texts(cells)
        if nanos is None:
            raise columns.empty(_NET)
        if not (account or product or model):  # With no date to miss, a totals row would read as a charge.
            raise columns.empty("product", "model", "account_uuid")
        return Charge(
            line, period.day, None, fingerprint(period.when, account or email, product, model), True, "anthropic",
            model, product, email or account, None, code, nanos, prompt(cells), completion(cells), product,
            detail=period.detail(),
        )  # fmt: skip

    return read


FORMAT = TableFormat("claude-spend", "Claude Team or Enterprise spend report", "claude", _claims, _reader)
