"""Reading the books: each report's rows."""
