"""Giving a new file all that another has besides its name, so that it can take that one's place."""

import ctypes
import os
import stat
import sys
from pathlib import Path

_OWNER_GROUP_AND_ACL = 0x7  # as Windows's SECURITY_INFORMATION
_LARGEST_DESCRIPTOR = 1 << 17  # an ACL has at most 64 kB


def copy_attributes(original: Path, draft: Path) -> None:
    """Copy the owner, permissions and extended attributes, or raise `OSError`.

    On Windows the bytes come along, since only a copy of the whole file has its further streams.
    """
    if sys.platform == "win32":
        security, kernel = ctypes.windll.advapi32, ctypes.windll.kernel32
        descriptor, size = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR), ctypes.c_ulong()
        parts = _OWNER_GROUP_AND_ACL, descriptor
        if not (
            security.GetFileSecurityW(str(original), *parts, len(descriptor), ctypes.byref(size))
            and security.SetFileSecurityW(str(draft), *parts)
            and kernel.CopyFileW(str(original), str(draft), False)
        ):
            raise ctypes.WinError()
    elif sys.platform == "linux":
        status = original.stat()
        os.chown(draft, status.st_uid, status.st_gid)
        names = os.listxattr(original)  # ACLs are among them
        for inherited in set(os.listxattr(draft)).difference(names):
            os.removexattr(draft, inherited)
        for name in names:
            os.setxattr(draft, name, os.getxattr(original, name))
        draft.chmod(stat.S_IMODE(status.st_mode))
    else:
        raise OSError("Python cannot list a file's attributes on this system")
