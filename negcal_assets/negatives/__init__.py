"""Sampling protocols, which draw one negative for each positive."""
