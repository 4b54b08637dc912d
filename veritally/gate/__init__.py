"""Deciding whether an agent may spend."""
