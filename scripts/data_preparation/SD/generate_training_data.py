"""Prepare SD. The same as `sensorcast prepare SD`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "SD", *sys.argv[1:]])
