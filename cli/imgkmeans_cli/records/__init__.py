"""The files that cover a whole run: its table, its COCO data set and its report."""
