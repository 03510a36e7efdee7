"""Prepare CA. The same as `sensorcast prepare CA`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "CA", *sys.argv[1:]])
