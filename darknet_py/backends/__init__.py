"""The ways to run a network fast, behind one interface."""
