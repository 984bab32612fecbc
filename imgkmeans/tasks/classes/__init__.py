"""The stages of `segment`: summarise the pixels, merge summaries, fit classes, store them."""
