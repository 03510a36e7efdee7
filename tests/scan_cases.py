"""Inputs and checks that the tests of both scan kernels share."""

import mmap

import torch

from sensorcast.ops.scan import selective_scan

NAMES = ("y", "du", "d_delta", "dA", "dB", "dC", "dD", "dz")


def make_case(steps, channels=32, states=4, seed=0, device="cpu"):
    """u, delta, A, B, C, D, z and the gradient of y. `steps` is (rows, length) or (outer, length, inner)."""
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator).to(device)

    u, delta, z, dy = (normal(*steps, channels) for _ in range(4))
    B, C = normal(*steps, states), normal(*steps, states)
    # Rates from about 0.001 to 20, so that some states last for hundreds of steps and some for none.
    A = -torch.exp(2.5 * normal(channels, states) - 2)
    return [u, delta - 1, A, B, C, normal(channels), z, dy]


def results(case, kernel, reverse=False):
    """y and the seven gradients."""
    inputs = [x.detach().requires_grad_() for x in case[:7]]
    y = selective_scan(*inputs, reverse=reverse, kernel=kernel)
    return [y.detach(), *torch.autograd.grad(y, inputs, case[7])]


def assert_near(got, wanted, tolerance=1e-5):
    """Errors are relative to each tensor's largest value, because sums that cancel keep no digits of their own."""
    for name, x, reference in zip(NAMES, got, wanted, strict=True):
        limit = tolerance * float(reference.abs().max()) + 1e-30
        torch.testing.assert_close(x.double(), reference.double(), rtol=0, atol=limit, msg=f"{name}: {{}}".format)


def assert_same(got, wanted):
    for name, x, reference in zip(NAMES, got, wanted, strict=True):
        assert torch.equal(x, reference), name


def assert_matches_twin(case, kernel, reverse=False, tolerance=1e-5):
    assert_near(results(case, kernel, reverse), results([x.double() for x in case], "twin", reverse), tolerance)


def per_step(tensors):
    """Leaves out A and D, or their gradients, which all rows share."""
    return [x for x in tensors if x.ndim > 2]


def as_slices(case, spare=3):
    """The same values as slices of one projection, with NaN in every gap."""
    parts = per_step(case)
    gap = torch.full((*parts[0].shape[:-1], spare), torch.nan, device=parts[0].device)
    pieces = [piece for part in parts for piece in (part, gap)]
    slices = iter(torch.cat(pieces, -1).split([piece.shape[-1] for piece in pieces], -1)[::2])
    return [next(slices) if x.ndim > 2 else x for x in case]


def spread_out(case, axis):
    """The same values with 2**30 elements between neighbours on one axis, which must have three entries.

    The stride fits in 32 bits and the last offset does not. On the CPU, pages that are never touched cost nothing.
    """
    packed = torch.cat(per_step(case), -1).movedim(axis, 0).contiguous()
    size = 2**31 + packed[0].numel()
    if packed.is_cpu:
        flags = mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0)
        memory = torch.frombuffer(mmap.mmap(-1, 4 * size, flags=flags), dtype=torch.float32)
    else:
        memory = packed.new_empty(size)
    wide = memory.as_strided(packed.shape, (2**30, *packed.stride()[1:])).copy_(packed).movedim(0, axis)
    slices = iter(wide.split([x.shape[-1] for x in per_step(case)], -1))
    return [next(slices) if x.ndim > 2 else x for x in case]


def extreme_case(device="cpu"):
    """Step sizes and gates far into both tails, and a state that never decays."""
    case = make_case((4, 9), 8, 3, device=device)
    case[1] *= 60
    case[6] *= 60
    case[2][:, 0] = 0
    return case


def check_rows_are_independent(kernel, device="cpu"):
    case = make_case((19, 4), 40, 3, device=device)
    alone = results([x[11:12] if x.ndim > 2 else x for x in case], kernel)
    for x in per_step(case):
        x[:11], x[12:] = torch.nan, torch.inf
    for x, wanted in zip(per_step(results(case, kernel)), per_step(alone), strict=True):
        assert torch.equal(x[11:12], wanted)


def check_later_steps_are_unseen(kernel, reverse, device="cpu"):
    inputs = make_case((3, 7, 2), 40, 3, device=device)[:7]
    early, late = (slice(3, None), slice(3)) if reverse else (slice(4), slice(4, None))
    before = selective_scan(*inputs, reverse=reverse, kernel=kernel)
    for x in per_step(inputs):
        x[:, late] = torch.nan
    after = selective_scan(*inputs, reverse=reverse, kernel=kernel)
    assert torch.equal(after[:, early], before[:, early])
    assert after[:, late].isnan().all()
