"""`chpdet detect`."""
