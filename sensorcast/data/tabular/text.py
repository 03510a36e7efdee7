import io

import pandas as pd


def read_text_table(data: bytes) -> pd.DataFrame:
    """A table with a header and a first column of dates, or bare numbers."""
    dated = not data[:1].isdigit() and data[:1] != b"-"
    frame = pd.read_csv(io.BytesIO(data), header=0 if dated else None, index_col=0 if dated else None)
    return frame.set_axis(pd.to_datetime(frame.index)) if dated else frame
