"""Prepare METR-LA. The same as `sensorcast prepare METR-LA`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "METR-LA", *sys.argv[1:]])
