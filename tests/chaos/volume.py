"""A disk that can be filled: a tmpfs that only this process and its descendants see."""

import ctypes
import errno
import os
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_REMOUNT, _ALL_PRIVATE, _DETACH = 0x20, 0x44000, 2
_ROOMY = 4 * 2**30


def take_private_mounts():
    """Call it before any thread or child starts. Raises `OSError` where the system forbids it."""
    user, group = os.geteuid(), os.getegid()
    _checked(_libc.unshare(_NEW_MOUNTS | (_NEW_USERS if user else 0)))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _checked(_libc.mount(None, b"/", None, _ALL_PRIVATE, None))


class Volume:
    def __init__(self, folder):
        self._folder = bytes(folder)
        self._mount(0, f"size={_ROOMY},mode=755")

    def fill(self, pages_left):
        """Shrink it to what it holds, so that the kernel answers writes with ENOSPC."""
        while True:
            disk = os.statvfs(self._folder)
            size = (disk.f_blocks - disk.f_bfree + pages_left) * disk.f_frsize
            try:
                return self._mount(_REMOUNT, f"size={size}")
            except OSError as error:
                if error.errno != errno.EINVAL:  # Which means that it has grown meanwhile.
                    raise

    def make_room(self):
        self._mount(_REMOUNT, f"size={_ROOMY}")

    def close(self):
        _checked(_libc.umount2(self._folder, _DETACH))

    def _mount(self, flags, options):
        _checked(_libc.mount(b"chaos", self._folder, b"tmpfs", flags, options.encode()))


def _checked(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
