"""measured."""

COMMANDS = ()
