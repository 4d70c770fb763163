"""What joins models, data and scenes to MMEngine: the runner, loops, checkpoints and export."""
