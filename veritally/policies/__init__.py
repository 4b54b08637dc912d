"""Versioned attribution rules."""
