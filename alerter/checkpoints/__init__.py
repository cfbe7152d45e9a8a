"""A run's checkpoints on disk: `Surveyor` follows its saves, and `Checker` vouches for one before an alert names it."""
