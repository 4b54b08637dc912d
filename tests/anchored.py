"""Books with a row in each state of anchoring, and a name that must not run as a script."""

from tests.bitcoin import anchoring
from tests.books import call
from veritally.anchors.services import anchor
from veritally.tenants.roles import COMMAND_LINE

SCRIPT = '<script>alert("é")</script>'


def anchor_in_each_state(books):
    """After two rows: row 3 is confirmed, row 4 attested, row 5 pending, and row 6 not stamped."""
    with anchoring() as world:
        for cost in "123":
            books.send(call(cost))
            anchor(books.tenant, COMMAND_LINE)
            if cost == "1":
                world.first.mine()
            if cost == "2":
                del world.bitcoin.headers[world.first.mine()]
    books.send(call("4"))
