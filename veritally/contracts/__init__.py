"""Seats and commitments, expensed month by month."""
