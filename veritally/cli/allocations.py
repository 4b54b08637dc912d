"""allocation and driver."""

COMMANDS = ()
