"""Images to label maps: classes, superpixels and regions. Start reading at `api`."""
