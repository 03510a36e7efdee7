"""Prepare LongRecords. The same as `sensorcast prepare LongRecords`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "LongRecords", *sys.argv[1:]])
