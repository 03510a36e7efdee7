"""Sets out the buffers for the kernels of `mlp_numba.py`, and runs them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from sensorcast.ops import mlp_numba
from sensorcast.ops.mlp_numba import BLOCK, PANEL, Layout, Strided
from sensorcast.ops.mlp_simd import HAS_BFLOAT16, LANES, ROWS
from sensorcast.ops.threads import match_torch_threads

SLAB_BYTES = 2**24  # of activations. The allocator reuses pieces of this size, and maps larger ones afresh each step.


def _padded(size: int, unit: int = LANES) -> int:
    return size + -size % unit


def _panels(spans: Iterable[tuple[int, int, int, int]]) -> tuple[np.ndarray, int]:
    """Cut each (column, columns, start, depth) into panels, wide ones first. Also returns the values they hold."""
    lines, offset = [], 0
    for column, columns, start, depth in spans:
        for size in [PANEL] * (columns // PANEL) + [LANES] * (columns % PANEL // LANES):
            lines.append((column, size, start, depth, offset))
            column, offset = column + size, offset + size * _padded(depth + ROWS)  # a gradient's last tile overhangs
    return np.array(lines, np.int64), offset


def _strided(tensor: Tensor | None) -> Strided:
    if tensor is None:
        return Strided(0, 0, 0, 0, 0)
    by_window, by_node, by_column = tensor.stride()
    return Strided(tensor.data_ptr(), 4 * by_window, 4 * by_node, 4 * by_column, tensor.shape[2])


def _addresses(tensor: Tensor) -> np.ndarray:
    """Of the slices along the first axis of a contiguous tensor."""
    start, size = tensor.data_ptr(), tensor.nbytes
    return np.array(range(start, start + size, size // tensor.shape[0]), np.int64)


class Rows:
    """The kernels for one shape of network. `weights` are (sources, readers); `biases` (series + windows, readers)."""

    def __init__(self, nodes: int, inputs: int, width: int, layers: int, outputs: int, half: bool) -> None:
        inputs, width, outputs = _padded(inputs), _padded(width), _padded(outputs)
        self.half, self.width, head = half and HAS_BFLOAT16, width, layers * width
        self.layout = Layout(nodes, inputs, outputs, inputs + head, head + outputs, 2 if self.half else 4)
        self.scratch = _padded(mlp_numba.scratch_bytes(self.layout)[-1], 64)
        starts, readers = range(0, head, width), self.layout.readers
        self.panels = _panels([*((at, width, 0, inputs + at) for at in starts), (head, outputs, 0, inputs + head)])
        spans = [(inputs + at, width, at + width, readers - at - width) for at in reversed(starts)]
        self.transposed = _panels(spans), _panels([*spans, (0, inputs, 0, readers)])  # without and with the input's

    def _pack(self, panels: tuple[np.ndarray, int], matrix: Tensor) -> Tensor:
        packed = torch.empty(panels[1] * self.layout.size, dtype=torch.uint8)
        by_depth, by_column = matrix.stride()
        mlp_numba.pack(panels[0], matrix.data_ptr(), 4 * by_depth, 4 * by_column, packed.data_ptr(), self.layout.size)
        return packed

    def _scratch(self, rows: int) -> Tensor:
        """One line for each thread that has enough to do."""
        return torch.empty(min(match_torch_threads(), 1 + 2 * rows // BLOCK), self.scratch, dtype=torch.uint8)

    def forward(
        self, x: Tensor, weights: Tensor, biases: Tensor, outputs: int, dropout: float, keep: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """The output, laid out as (window, output, series), and if asked what `backward` needs."""
        (windows, nodes, _), row_bytes = x.shape, self.layout.sources * self.layout.size
        rows, packed = windows * nodes, self._pack(self.panels, weights)
        out = x.new_empty_strided((windows, nodes, outputs), (outputs * nodes, 1, nodes))
        seed, scratch = int(torch.randint(2**62, ())) if dropout else 0, self._scratch(rows)
        fixed = self.layout, self.panels[0], packed.data_ptr(), biases.data_ptr(), _strided(x), _strided(out)
        step, slabs = _padded(SLAB_BYTES // row_bytes + 1, BLOCK * len(scratch)), []
        for start in range(0, rows, step):
            stop = min(start + step, rows)
            if keep:
                slabs.append(torch.empty(_padded(stop - start, ROWS), row_bytes, dtype=torch.uint8))
            hidden = slabs[-1].data_ptr() if keep else 0
            mlp_numba.forward(*fixed, int(dropout * 2**32), seed, hidden, start, stop, _addresses(scratch))
        return out, slabs

    def backward(
        self, d_out: Tensor, weights: Tensor, slabs: Sequence[Tensor], d_x: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Fills `d_x`, and returns the gradients of the weights that are read and of the biases."""
        (windows, nodes, _), transposed = d_out.shape, self.transposed[d_x is not None]
        rows, packed = windows * nodes, self._pack(transposed, weights.T)
        scratch, start = self._scratch(rows), 0
        totals = weights.new_zeros(len(scratch), self.panels[1])
        d_biases = weights.new_zeros(len(scratch), nodes + windows, self.layout.readers)
        own = np.stack([_addresses(each) for each in (scratch, totals, d_biases)], axis=1)
        fixed = self.layout, self.panels[0], transposed[0], packed.data_ptr(), _strided(d_out), _strided(d_x)
        for slab in slabs:
            mlp_numba.backward(*fixed, slab.data_ptr(), start, min(start + len(slab), rows), own)
            start += len(slab)
        d_weights = torch.empty_like(weights)
        mlp_numba.unpack(self.panels[0], totals.numpy(), d_weights.numpy())
        return d_weights, d_biases.sum(0) if len(d_biases) > 1 else d_biases[0]


rows_for = lru_cache(maxsize=32)(Rows)
