"""Pure parsers, one per source of usage."""
