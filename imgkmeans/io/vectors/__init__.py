"""Outlines as text: SVG, GeoJSON and COCO."""
