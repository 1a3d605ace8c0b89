"""The report page and a notebook's view."""
