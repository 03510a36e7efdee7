"""Prepare Traffic. The same as `sensorcast prepare Traffic`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Traffic", *sys.argv[1:]])
