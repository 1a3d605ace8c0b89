"""Running the daily job on a schedule."""
