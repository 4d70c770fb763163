"""Whole scenes: read, tile, run a model, merge, georeference and write. No torch."""
