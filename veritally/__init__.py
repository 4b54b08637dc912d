"""Veritally: a double-entry subledger for AI spend. Its Python modules are internal."""

import gc

# Imports and verification make millions of short-lived tuples and no cycles. Python's default collects every 700.
gc.set_threshold(100_000)
