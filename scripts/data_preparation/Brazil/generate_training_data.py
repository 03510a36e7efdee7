"""Prepare Brazil. The same as `sensorcast prepare Brazil`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Brazil", *sys.argv[1:]])
