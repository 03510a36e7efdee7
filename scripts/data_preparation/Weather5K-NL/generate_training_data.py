"""Prepare Weather5K-NL. The same as `sensorcast prepare Weather5K-NL`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Weather5K-NL", *sys.argv[1:]])
