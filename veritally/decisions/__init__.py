"""The decision chain, which records every write."""
