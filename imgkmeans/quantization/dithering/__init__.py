"""Trading banding for fine noise. Errors are carried in sRGB, and matched in the working space."""
