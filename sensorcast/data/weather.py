"""The five weather variables of WEATHER-5K. They are one preset: stations may measure any others."""

import numpy as np

from sensorcast.data.schema import Variable
from sensorcast.data.statistics import Scaling

TEMPERATURE = Variable("TMP", quantity="Temperature", unit="°C")
DEW_POINT = Variable("DEW", quantity="Dew point", unit="°C")
WIND_DIRECTION = Variable("WND_ANGLE", quantity="Wind direction", unit="°", lowest=0.0, highest=360.0, circular=True)
WIND_SPEED = Variable("WND_RATE", quantity="Wind speed", unit="m/s", lowest=0.0)
PRESSURE = Variable("SLP", quantity="Sea-level pressure", unit="hPa")
WEATHER = (TEMPERATURE, DEW_POINT, WIND_DIRECTION, WIND_SPEED, PRESSURE)
# WEATHER-5K's own means and deviations, which its official protocol scales by.
OFFICIAL_SCALING = Scaling(
    mean=np.array([12.70852261, 6.52705582, 191.18867587, 3.36941836, 1014.85317029]),
    std=np.array([13.08167293, 12.13875438, 99.67403125, 2.65729403, 9.17480999]),
)
