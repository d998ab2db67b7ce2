"""The `octavo` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    # Behave as the native program does: Python's handlers could not run until the command ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.main([b"octavo", *map(os.fsencode, sys.argv[1:])])


if __name__ == "__main__":
    sys.exit(main())
