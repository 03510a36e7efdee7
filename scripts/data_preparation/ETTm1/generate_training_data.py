"""Prepare ETTm1. The same as `sensorcast prepare ETTm1`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "ETTm1", *sys.argv[1:]])
