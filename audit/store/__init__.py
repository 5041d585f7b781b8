"""A queue and versioned records, on SQLite or Redis."""
