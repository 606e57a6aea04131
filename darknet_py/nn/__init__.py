"""The plain network: one torch module for each layer spec, written for clarity."""
