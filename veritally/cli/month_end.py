"""month-end."""

COMMANDS = ()
