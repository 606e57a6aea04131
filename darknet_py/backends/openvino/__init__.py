"""Runs a network in OpenVINO, on a CPU."""
