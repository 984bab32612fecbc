"""Pixels as `quantize` and `extract_palette` see them: tallies of RGBA colours."""
