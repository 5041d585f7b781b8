"""Sends logged requests through the live audit."""
