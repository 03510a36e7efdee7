"""The same as `sensorcast evaluate`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
