"""What is served: the proxy, the admin API, the local-model server and the command line."""
