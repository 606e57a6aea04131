"""Data sets as Darknet users keep them: a .data file, lists of images, and label files. No torch."""
