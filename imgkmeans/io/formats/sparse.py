"""Copying only some parts of a file, for the formats that refer to their parts by offset."""


class SparseCopy:
    """Parts of a file at their old offsets, which thus stay valid, with zeros between them."""

    def __init__(self, original: bytes) -> None:
        self.original = original
        self.data = bytearray()

    def keep(self, start: int, length: int) -> None:
        """Take over a part of the original."""
        if start + length > len(self.original):
            raise ValueError("it is cut short")
        self.put(start, self.original[start : start + length])

    def put(self, start: int, part: bytes) -> None:
        """Write other bytes in a part's place."""
        self.data += bytes(max(0, start - len(self.data)))
        self.data[start : start + len(part)] = part
