"""This host's file systems and processes, as `checkpoints`, `jobfiles` and `inspection` reach them."""
