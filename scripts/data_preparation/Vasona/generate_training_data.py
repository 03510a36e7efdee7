"""Prepare Vasona. The same as `sensorcast prepare Vasona`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Vasona", *sys.argv[1:]])
