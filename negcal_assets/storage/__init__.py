"""The store, its content-keyed cache, and the run directory with its locks."""
