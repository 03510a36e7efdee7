"""Prepare Coyote. The same as `sensorcast prepare Coyote`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "Coyote", *sys.argv[1:]])
