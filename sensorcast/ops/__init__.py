"""Kernels, each beside its plain PyTorch twin."""
