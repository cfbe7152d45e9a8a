"""Reading the files of a checkpoint. Nothing in them is executed or unpickled, and no stated length is trusted."""
