"""One encoder per family of formats. Each takes frames on the first axis and returns bytes."""
