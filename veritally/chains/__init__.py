"""Append-only storage: heads, the tenant lock, bulk insert and database guards."""
