"""The audit of a supplied benchmark, in memory and without a store."""
