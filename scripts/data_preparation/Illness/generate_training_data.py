"""Prepare Illness. The same as `sensorcast prepare Illness`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Illness", *sys.argv[1:]])
