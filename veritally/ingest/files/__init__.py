"""A file's way in: its options, reading it, and the upload that carries it from the browser."""
