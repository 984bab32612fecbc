"""The stages of `segment`: summarise the pixels, fit classes, store them, assign every pixel."""
