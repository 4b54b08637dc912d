"""Veritally: a double-entry subledger for AI spend. Its Python modules are internal."""
