"""Who may work in a tenant: services for logins, members, links and API keys."""
