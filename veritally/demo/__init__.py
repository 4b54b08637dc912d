"""The demo tenant and its sample data."""
