"""STID and TSSM forecasters for BasicTS."""
