"""Data sets as Darknet users keep them: a .data file, lists of pictures, and label files. No torch."""
