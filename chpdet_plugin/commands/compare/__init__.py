"""`chpdet compare`."""
