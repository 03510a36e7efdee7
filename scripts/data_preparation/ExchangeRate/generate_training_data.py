"""Prepare ExchangeRate. The same as `sensorcast prepare ExchangeRate`."""

import sys

from sensorcast.cli import main

if __name__ == "__main__":
    main(["prepare", "ExchangeRate", *sys.argv[1:]])
