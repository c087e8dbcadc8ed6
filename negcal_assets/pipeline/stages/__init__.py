"""The functions that build each stage of a study."""
