"""Wires the core together. No I/O and no clock: bytes, the scheduler's reports and the time are inputs."""
