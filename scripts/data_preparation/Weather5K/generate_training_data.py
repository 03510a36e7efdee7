"""Prepare Weather5K. The same as `sensorcast prepare Weather5K`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Weather5K", *sys.argv[1:]])
