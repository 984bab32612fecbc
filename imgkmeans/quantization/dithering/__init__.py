"""Trading banding for fine noise, and mixing tones from a few inks."""
