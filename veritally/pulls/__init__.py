"""Scheduled pulls from providers' cost APIs."""
