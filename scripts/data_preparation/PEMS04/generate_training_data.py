"""Prepare PEMS04. The same as `sensorcast prepare PEMS04`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "PEMS04", *sys.argv[1:]])
