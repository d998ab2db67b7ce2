"""Starts the `octavo` program that the package carries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited.
    os.execv(Path(__file__).with_name("octavo"), ["octavo", *sys.argv[1:]])


if __name__ == "__main__":
    main()
