"""The evidence pack and the two standalone verifiers."""
