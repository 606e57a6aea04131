"""Reading a data set as an annotation tool exported it, for `new`. Start in labelled_set.py."""
