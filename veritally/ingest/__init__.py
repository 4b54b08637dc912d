"""From parsed charges to the books, counting each once."""
