"""Standing allocations, and the drivers that they split spend by."""
