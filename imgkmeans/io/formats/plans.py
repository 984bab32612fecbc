"""How indices that were chosen for their bits are meant to be stored.

Such indices compress well only if the writer stores them as the coder assumed. So they may come
with a plan: a byte of these flags for each pixel. It changes a file's size, never its picture.
"""

STORED = 1  # the pixel is in its frame's rectangle
UNCHANGED = 2  # it is stored as transparent, and shows the frame before
NEW_STRING = 4  # an LZW code starts with it
NEW_DICTIONARY = 8  # and before that code, the dictionary is cleared
