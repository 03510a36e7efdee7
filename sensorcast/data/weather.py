"""The five weather variables of WEATHER-5K. They are one preset: stations may measure any others."""

from sensorcast.data.schema import Variable

TEMPERATURE = Variable("TMP", quantity="Temperature", unit="°C")
DEW_POINT = Variable("DEW", quantity="Dew point", unit="°C")
WIND_DIRECTION = Variable("WND_ANGLE", quantity="Wind direction", unit="°", lowest=0.0, highest=360.0, circular=True)
WIND_SPEED = Variable("WND_RATE", quantity="Wind speed", unit="m/s", lowest=0.0)
PRESSURE = Variable("SLP", quantity="Sea-level pressure", unit="hPa")
WEATHER = (TEMPERATURE, DEW_POINT, WIND_DIRECTION, WIND_SPEED, PRESSURE)
