"""`chpdet review`."""
