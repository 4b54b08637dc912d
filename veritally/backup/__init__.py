"""Backing up a whole installation to one file, and restoring it into either database."""
