"""Datasets read as they are distributed, the directed box type, training crops and synthetic harbours."""
