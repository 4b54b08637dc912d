"""Why spend changed, how it stands against budget, and where it is heading."""
