"""Pure rules: money, text, the hash rules and the chain walk."""
