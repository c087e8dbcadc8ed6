"""The two origins of a study's cells, peaks and a published benchmark, behind one interface."""
