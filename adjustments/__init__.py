"""Reclassifications and the adjustments chain."""
