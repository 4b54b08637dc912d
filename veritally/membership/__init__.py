"""Who may work in a tenant: services for members and API keys."""
