from .plus import TSSMPlus
from .tssm import TSSM

__all__ = ["TSSM", "TSSMPlus"]
