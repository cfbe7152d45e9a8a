"""Cancelling or requeueing the job of an incident that nobody has attended to."""
