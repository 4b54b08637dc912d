"""Queries over the books, and the files written from them."""
