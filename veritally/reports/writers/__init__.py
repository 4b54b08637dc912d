"""The files that are written from a report's rows."""
