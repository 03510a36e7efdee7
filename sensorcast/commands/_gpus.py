"""Running one command on several GPUs."""

import subprocess
import sys
from argparse import Namespace


def spread_over_gpus(args: Namespace) -> None:
    """With several GPUs named, start this command again under torchrun, and exit with it."""
    from sensorcast.runners.hardware import gpu_ids
    from sensorcast.runners.ranks import Ranks

    if args.gpus and "," in args.gpus and Ranks().size == 1:
        # Left to itself torchrun uses the host's name, which need not resolve.
        launcher = "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
        count = f"--nproc-per-node={len(gpu_ids(args.gpus))}"
        sys.exit(subprocess.call([sys.executable, "-m", *launcher, count, "-m", "sensorcast", *args.argv]))
