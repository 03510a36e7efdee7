from .plus import STIDPlus
from .stid import STID

__all__ = ["STID", "STIDPlus"]
