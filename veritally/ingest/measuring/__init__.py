"""Feeds that book nothing, and only say whose a bill was."""
