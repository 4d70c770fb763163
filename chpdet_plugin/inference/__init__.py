"""From a scene to its ships: levels, tiles, merging and exported models. Nothing here needs PyTorch."""
