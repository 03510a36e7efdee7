"""Prepare Electricity336. The same as `sensorcast prepare Electricity336`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Electricity336", *sys.argv[1:]])
