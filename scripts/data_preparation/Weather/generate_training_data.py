"""Prepare Weather. The same as `sensorcast prepare Weather`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Weather", *sys.argv[1:]])
