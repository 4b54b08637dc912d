"""The versioned policy: attribution rules and the gate's limits."""
