- id: imgkmeans
  name: shrink PNGs and animated GIFs
  description: Replaces each image with a smaller one that looks the same.
  entry: imgkmeans quantize --in-place
  args: [--quality, 65-80]
  language: python
  types_or: [png, gif]
  require_serial: true
