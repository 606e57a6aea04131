"""A new project's files, made from an existing cfg."""
