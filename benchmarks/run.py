"""Run the benchmarks: all of them, or those named. Use a quiet Linux machine."""

import argparse
from importlib import import_module

CPU = ("stid", "scan", "tssm", "prepare", "reading", "interfaces", "fullsize")
GPU = ("stid", "scan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CPU)}")
    parser.add_argument("--gpu", action="store_true", help=f"run {' and '.join(GPU)} on the first CUDA device")
    args = parser.parse_args()
    known = GPU if args.gpu else CPU
    if unknown := set(args.names) - set(known):
        parser.error(f"unknown benchmark {unknown.pop()}")

    import torch

    if args.gpu and not torch.cuda.is_available():
        parser.error("there is no CUDA device")
    where = torch.cuda.get_device_name() if args.gpu else f"{torch.get_num_threads()} threads"
    print(f"torch {torch.__version__}, {where}")
    for name in args.names or known:
        print(flush=True)
        import_module(name).main(*["cuda"] * args.gpu)


if __name__ == "__main__":
    main()
