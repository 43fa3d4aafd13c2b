"""Answers drawn from vectors: scores, reports and pictures."""
