"""The same as `sensorcast compare`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]])
