"""What the rows mean: one module for each vendor's or tool's export."""
