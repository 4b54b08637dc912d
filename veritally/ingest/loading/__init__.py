"""The long work of a large import, done before it takes the tenant lock."""
