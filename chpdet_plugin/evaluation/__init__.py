"""Scoring: the matcher, the metric, its report and its pictures. Only `metric` needs torch."""
