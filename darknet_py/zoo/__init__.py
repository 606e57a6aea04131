"""The official models, and their download."""
