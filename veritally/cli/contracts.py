"""contract."""

COMMANDS = ()
