"""Tenants, users, roles and API keys as stored."""
