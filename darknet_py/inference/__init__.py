"""Images in, results out: `Detector`, `Classifier`, tiles and video."""
