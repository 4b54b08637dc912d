"""What strict mode holds for a second person, and what is otherwise marked for the close to list."""
