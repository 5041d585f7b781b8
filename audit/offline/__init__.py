"""What all offline commands share: reading files, caching answers and saving runs."""
