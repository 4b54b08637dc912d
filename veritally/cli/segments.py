"""segment and people."""

COMMANDS = ()
