"""What is allowed: configuration, routes, clients, sampling, budgets and privacy. Imports nothing of ours."""
