"""Telling a machine with no NVIDIA card from one whose card this build of torch cannot use."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import torch

from sensorcast.errors import UserError

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR = "0x10de"
DISPLAY_CLASS = "0x03"


class Card(NamedTuple):
    name: str
    driver: int  # the major version
    capability: float


class Build(NamedTuple):
    """A build of torch, and what it needs."""

    tag: str
    oldest_driver: int
    capabilities: tuple[float, float]


BUILDS = (Build("cu130", 580, (7.5, 99.0)), Build("cu126", 525, (5.0, 9.0)))  # CUDA 13 dropped Pascal and Volta


def cards_are_hidden() -> bool:
    """Whether the user has asked CUDA to show no card."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "all").strip() in ("", "-1")


def driven_card(device: int = 0) -> Card | None:
    """What NVIDIA's driver says of the card numbered `device`, or None if it knows of no such card."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    rows = re.findall(r"(.+), (\d+)[\d.]*, (\d+\.\d+)", answer)
    found = [Card(name, int(driver), float(capability)) for name, driver, capability in rows]
    return found[device] if device < len(found) else None


def card_on_the_bus() -> bool:
    """Whether Linux sees an NVIDIA card, with or without a driver. A container also sees its host's."""
    return any(
        vendor.read_text().startswith(NVIDIA_VENDOR) and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def has_kernels_for(device: int) -> bool:
    """Whether this build of torch has code for the card numbered `device`."""
    major, minor = torch.cuda.get_device_capability(device)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code runs within its own generation, and PTX on any later one too.
    return not built or any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    )


def _mend(card: Card) -> str:
    builds = [build for build in BUILDS if build.capabilities[0] <= card.capability <= build.capabilities[1]]
    if not builds:
        return "No current build of torch supports it."
    ready = [build for build in builds if build.oldest_driver <= card.driver]
    build = (ready or builds)[0]
    line = f"`pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/{build.tag}`"
    return f"Run {line}." if ready else f"Update the driver to {build.oldest_driver} or later, and run {line}."


def unusable(card: Card | None) -> UserError:
    """The error for a `card` that torch cannot use. None stands for one that the driver does not report."""
    platform = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU"
    torch_build = f"torch {torch.__version__}, built for {platform},"
    if card is None:
        return UserError(
            f"This machine has an NVIDIA card, but {torch_build} cannot use it, and `nvidia-smi` does not report it. "
            f"Install NVIDIA's driver {BUILDS[0].oldest_driver} or later, or give the container the GPU. "
            "To train on the CPU, pass --gpus cpu."
        )
    return UserError(
        f"This machine has a card ({card.name}, driver {card.driver}, compute capability {card.capability}), but "
        f"{torch_build} cannot use it. {_mend(card)} To train on the CPU, pass --gpus cpu."
    )


def require_no_card(asked: bool) -> None:
    """Refuse to fall back to the CPU on a machine that has a card. `asked` says that the user named a GPU."""
    if cards_are_hidden():
        return
    card = driven_card()
    if card or torch.cuda.device_count() or (asked and card_on_the_bus()):
        raise unusable(card)
