"""The path of a live request, from the client's socket to the upstream and back."""
