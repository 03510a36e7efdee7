"""Prepare ETTh1. The same as `sensorcast prepare ETTh1`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "ETTh1", *sys.argv[1:]])
