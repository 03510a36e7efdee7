"""Prepare PEMS08. The same as `sensorcast prepare PEMS08`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "PEMS08", *sys.argv[1:]])
