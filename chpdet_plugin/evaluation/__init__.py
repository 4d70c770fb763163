"""Scoring: the matcher, the metric, its report and its pictures."""
