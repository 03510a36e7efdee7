"""Prepare PEMS03. The same as `sensorcast prepare PEMS03`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "PEMS03", *sys.argv[1:]])
