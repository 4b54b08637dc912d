"""Where a large import stores its usage before it takes the tenant lock."""
