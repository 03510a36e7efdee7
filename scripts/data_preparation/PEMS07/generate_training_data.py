"""Prepare PEMS07. The same as `sensorcast prepare PEMS07`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "PEMS07", *sys.argv[1:]])
