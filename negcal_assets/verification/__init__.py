"""Read-only checks of a finished run against its stored records."""
