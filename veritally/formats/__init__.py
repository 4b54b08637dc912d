"""Pure parsers. `readers` open a file as rows, and `vendors` or the generic table make charges of them."""
