"""The processes behind `spreadgate serve`, and the supervisor that keeps them running."""
