"""The pages that show findings to people, rendered on the server."""
