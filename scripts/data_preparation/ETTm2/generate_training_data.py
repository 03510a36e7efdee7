"""Prepare ETTm2. The same as `sensorcast prepare ETTm2`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "ETTm2", *sys.argv[1:]])
