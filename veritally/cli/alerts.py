"""alert."""

COMMANDS = ()
