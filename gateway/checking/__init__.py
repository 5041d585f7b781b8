"""What `spreadgate check` works out from a config."""
