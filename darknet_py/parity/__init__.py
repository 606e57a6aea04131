"""Comparison with the C program, through its shared library."""
