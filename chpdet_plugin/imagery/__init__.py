"""From files to pixels, and from pixels to the ground. Nothing here needs PyTorch."""
