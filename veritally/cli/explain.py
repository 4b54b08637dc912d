"""explain."""

COMMANDS = ()
