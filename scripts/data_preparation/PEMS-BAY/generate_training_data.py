"""Prepare PEMS-BAY. The same as `sensorcast prepare PEMS-BAY`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "PEMS-BAY", *sys.argv[1:]])
