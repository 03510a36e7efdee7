"""Prepare Almaden. The same as `sensorcast prepare Almaden`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Almaden", *sys.argv[1:]])
