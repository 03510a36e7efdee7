"""The same as `sensorcast train`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
