"""What people read: a run in Python, the terminal, charts and the page."""
