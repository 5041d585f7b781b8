"""The admin API and the audit metrics, read from the store."""
