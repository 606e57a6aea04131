"""What a model found, as objects, text and drawings. No torch."""
