"""Generated sensors, for the demo, the tutorial and the benchmarks."""

import numpy as np
import pandas as pd


def sensor_table(series: int, steps: int, freq: str = "h", seed: int = 0) -> pd.DataFrame:
    """Meters with two daily peaks, quieter weekends, and noise that lingers for some hours.

    Args:
        series: how many meters.
        steps: how many rows.
        freq: the step between rows.
        seed: another gives other meters.
    """
    from scipy.signal import lfilter

    random = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=steps, freq=freq, name="time")
    hour = (times.hour + times.minute / 60).to_numpy(np.float32)[:, None]
    size, morning, evening = random.uniform([20, 7, 16], [200, 10, 20], (series, 3)).astype(np.float32).T
    peaks = np.exp(-((hour - morning) ** 2) / 6) + np.exp(-((hour - evening) ** 2) / 10)
    peaks[times.day_of_week >= 5] *= 0.5
    kept = np.exp(-(times[1] - times[0]) / pd.Timedelta(hours=8))
    noise = lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.standard_normal((steps, series), np.float32), axis=0)
    values = size * (0.5 + peaks) * np.exp(0.08 * noise.astype(np.float32))
    return pd.DataFrame(values.round(1), times, [f"meter {number + 1}" for number in range(series)])
