"""Plumbing that knows nothing of Darknet. No torch."""
