"""Many small marks on an uneven ground: ink on pages, and cells. Start at `finding`."""
