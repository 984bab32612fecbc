"""Bridges to optional packages, imported on use."""
