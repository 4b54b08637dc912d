"""Staged charges become usage rows and entries, under the tenant lock."""
