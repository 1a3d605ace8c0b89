"""Who is in a built-in index, and when."""
