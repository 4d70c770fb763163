"""A folder of labels to checked records: one table of formats, a small parser for each, and pairing. No torch."""
