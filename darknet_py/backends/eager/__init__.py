"""Runs a network with torch's own operators, on any device."""
