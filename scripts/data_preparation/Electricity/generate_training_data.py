"""Prepare Electricity. The same as `sensorcast prepare Electricity`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Electricity", *sys.argv[1:]])
