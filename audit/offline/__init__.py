"""What all offline commands share: reading files and saving runs."""
