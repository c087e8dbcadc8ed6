"""Errors, files, seeds, sequences, formatting and names, which every layer uses."""
