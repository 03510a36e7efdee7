"""Prepare ETTh2. The same as `sensorcast prepare ETTh2`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "ETTh2", *sys.argv[1:]])
