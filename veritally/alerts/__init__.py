"""Telling people what needs attention, by email, Slack, Teams or a signed webhook."""
