"""Windowed pair counts and their pointwise mutual information."""
