from .stid import STID

__all__ = ["STID"]
