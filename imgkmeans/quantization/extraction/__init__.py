"""The colours that a person sees in a photo or a drawing. Start at `dominant`."""
