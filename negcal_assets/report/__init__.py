"""Presentation of results: the HTML report, its figures, terminal summaries and `explain`."""
