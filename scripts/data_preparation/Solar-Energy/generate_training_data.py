"""Prepare Solar-Energy. The same as `sensorcast prepare Solar-Energy`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Solar-Energy", *sys.argv[1:]])
