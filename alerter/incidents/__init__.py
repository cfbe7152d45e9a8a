"""Findings -> incidents. Only this package knows whether an incident is open. Start at `tracker`."""
