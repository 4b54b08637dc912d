"""The tree of commands."""

from importlib import import_module

import click

_MODULES = (
    "adjusting", "anchoring", "bills", "books", "chart", "closing", "erp", "exporting", "feeds", "gate", "held",
    "importing", "mcp", "people", "prices", "serving",
)  # fmt: skip


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="veritally")
def veritally() -> None:
    """A double-entry subledger for AI spend. Start with `veritally demo`."""


for _module in _MODULES:
    for _command in import_module(f"veritally.cli.{_module}").COMMANDS:
        veritally.add_command(_command)
