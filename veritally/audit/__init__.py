"""Verification of the chains and of everything they commit."""
