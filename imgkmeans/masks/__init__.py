"""Foreground masks of objects, documents and cells. Start at `api`."""
