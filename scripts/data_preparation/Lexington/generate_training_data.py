"""Prepare Lexington. The same as `sensorcast prepare Lexington`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Lexington", *sys.argv[1:]])
