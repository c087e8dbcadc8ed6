"""Parsing and validation of the study file and its list of datasets."""
