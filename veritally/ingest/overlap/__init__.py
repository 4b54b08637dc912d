"""Spend that two records may both describe."""
