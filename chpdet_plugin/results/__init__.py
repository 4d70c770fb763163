"""The output folder that `chpdet detect` fills and `chpdet review` corrects. No torch."""
