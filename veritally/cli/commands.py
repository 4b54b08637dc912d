"""The tree of commands."""

import click

from veritally.cli import adjusting, anchoring, books, chart, feeds, gate, held, importing, mcp, people, prices, serving


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="veritally")
def veritally() -> None:
    """A double-entry subledger for AI spend. Start with `veritally demo`."""


for _module in (adjusting, anchoring, books, chart, feeds, gate, held, importing, mcp, people, prices, serving):
    for _command in _module.COMMANDS:
        veritally.add_command(_command)
