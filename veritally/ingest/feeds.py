"""Feeds: the named sources within which rows are matched."""

from veritally.core.text import required_text


def feed_name(text: str) -> str:
    """Letter case and spacing never make a second feed, in which known rows would look new."""
    return " ".join(required_text(text, "feed's name", 100).lower().split())
