"""Prepare GLA. The same as `sensorcast prepare GLA`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "GLA", *sys.argv[1:]])
