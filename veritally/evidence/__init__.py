"""The evidence pack and the standalone verifier."""
