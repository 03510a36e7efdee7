"""STID: an MLP with identities for each series and each time of the week."""
