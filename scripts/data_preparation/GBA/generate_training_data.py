"""Prepare GBA. The same as `sensorcast prepare GBA`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "GBA", *sys.argv[1:]])
