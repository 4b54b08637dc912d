"""The tree of commands. Each module is imported only when one of its commands is wanted, which halves the start."""

from importlib import import_module

import click

_COMMANDS_BY_MODULE = {
    "adjusting": "reclassify request",
    "alerts": "alert",
    "allocations": "allocation driver",
    "anchoring": "anchor",
    "backups": "backup restore",
    "bills": "true-up settle prepaid accrue",
    "books": "balances verify sweep migrate",
    "chart": "account rule",
    "closing": "close reopen reconcile invoice",
    "contracts": "contract",
    "erp": "erp",
    "explain": "explain",
    "exporting": "export",
    "feeds": "feeds pull",
    "gate": "gate budget policy",
    "held": "held",
    "importing": "import imports",
    "mcp": "mcp",
    "measured": "measured",
    "month_end": "month-end recurring",
    "people": "tenant user key",
    "plans": "plan forecast",
    "prices": "price rate",
    "segments": "segment people",
    "serving": "serve demo grant",
}
_MODULES = {name: module for module, names in _COMMANDS_BY_MODULE.items() for name in names.split()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For a name that is mistyped, all are loaded, so that click can suggest the nearest.
        for module in [_MODULES[cmd_name]] if cmd_name in _MODULES else _COMMANDS_BY_MODULE:
            for command in import_module(f"veritally.cli.{module}").COMMANDS:
                self.add_command(command)
        return super().get_command(ctx, cmd_name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="veritally")
def veritally() -> None:
    """A double-entry subledger for AI spend. Start with `veritally demo`."""
