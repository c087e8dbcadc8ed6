"""The browser fixtures of the report tests."""

from negcal_assets_tests.browser import browser, tab

__all__ = ["browser", "tab"]
