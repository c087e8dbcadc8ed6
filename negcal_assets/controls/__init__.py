"""Controls: each tests whether a study's result is robust to one change of method."""
