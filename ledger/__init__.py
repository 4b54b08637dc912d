"""Accounts, positions and the ledger chain: from exact usage to posted cents."""
