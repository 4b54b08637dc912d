"""plan and forecast."""

COMMANDS = ()
