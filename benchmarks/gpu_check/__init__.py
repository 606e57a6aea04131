"""One short check of everything that needs a GPU. docs/gpu.md describes it."""
