"""The assignment of rows and chromosomes to folds."""
