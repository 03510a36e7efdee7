"""One module for each command, with `add_arguments(parser)` and `run(args)`. Its docstring is its line of help.

`run` imports what it needs by itself, so that `--help` does not wait for torch.
"""
