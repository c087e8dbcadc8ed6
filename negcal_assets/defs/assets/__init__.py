"""The op of each step. The stage table supplies every key, dependency and check."""
