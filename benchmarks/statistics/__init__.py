"""Runs the statistics through simulated worlds whose truth is known, and checks each figure."""
