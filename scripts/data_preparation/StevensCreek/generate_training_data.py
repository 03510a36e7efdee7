"""Prepare StevensCreek. The same as `sensorcast prepare StevensCreek`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "StevensCreek", *sys.argv[1:]])
