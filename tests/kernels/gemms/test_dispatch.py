"""Every GEMM kernel in every mode, and the inputs that have broken other people's."""

from typing import get_args

import pytest
import torch

import kernelwatch_kernels as kernels
from kernelwatch_kernels import Quantized, Tile, reference
from kernelwatch_kernels.gemms.dispatch import Kernel
from kernelwatch_kernels.gemms.gluon import HAS_GLUON
from tests.support.fp8 import error, fp8, varied

pytestmark = pytest.mark.gpu

QUANTIZE = {
    "tensor": (reference.quantize_tensorwise, reference.quantize_tensorwise),
    "row": (reference.quantize_rowwise, reference.quantize_rowwise),
    "block": (reference.quantize_groupwise, reference.quantize_blockwise),
}
MODES = [("tensor", True), ("tensor", False), ("row", True), ("row", False), ("block", False)]
KERNELS = [name for name in get_args(Kernel) if name != "auto"]

every_kernel = pytest.mark.parametrize("kernel", KERNELS)
every_scaling = pytest.mark.parametrize("scaling", QUANTIZE)


def operands(scaling, M, N, K, a_format="e4m3"):
    quantize_a, quantize_b = QUANTIZE[scaling]
    return quantize_a(varied(M, K), fp8(a_format)), quantize_b(varied(N + 1, K)[1:], fp8())


def check(a, b, bias=None, tolerance=3e-3, **options):
    output, expected = kernels.gemm(a, b, bias, **options), reference.gemm(a, b, bias)
    assert error(output, expected) < tolerance
    # The norm of the whole is set by its largest rows and columns.
    for dim in (-1, -2):
        each = (output - expected).norm(dim=dim) / expected.norm(dim=dim)
        assert each.median() < tolerance and (each.max() < 10 * tolerance or 1 in output.shape)
    return output


@every_kernel
@pytest.mark.parametrize(("scaling", "fast"), MODES)
def test_ragged_tiles_over_several_waves(kernel, scaling, fast):
    a, b = operands(scaling, 4112, 2448, 1424)
    options = {"kernel": kernel, "fast_accumulation": fast}
    first = check(a, b, varied(2448) * 50, 6e-3 if fast else 3e-3, **options)
    bias = varied(2448) * 50
    assert all(torch.equal(first, kernels.gemm(a, b, bias, **options)) for _ in range(10))


@every_scaling
@pytest.mark.parametrize("sizes", [(1, 1024, 2048), (16, 1024, 2048), (2048, 64, 2048)], ids=str)
def test_decode_and_thin_shapes(scaling, sizes):
    check(*operands(scaling, *sizes), tolerance=6e-3, fast_accumulation=True)


@every_kernel
@pytest.mark.parametrize("K", [64, 192, 320])
def test_the_last_scale_block_counts(kernel, K):
    check(*operands("block", 272, 400, K), kernel=kernel)


@every_kernel
@pytest.mark.parametrize(("M", "N"), [(129, 136), (2047, 1160)])
def test_block_scales_of_any_height_with_a_float32_bias(kernel, M, N):
    check(*operands("block", M, N, 1280), varied(N, dtype=torch.float32) * 50, kernel=kernel)


@every_kernel
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_e5m2_operands_and_other_outputs(kernel, dtype):
    a, b = operands("tensor", 528, 528, 528, a_format="e5m2")
    output = check(
        Quantized(a.data, a.scale / 64), b, tolerance=1e-3, out_dtype=dtype, kernel=kernel
    )
    assert output.dtype == dtype


@every_kernel
@pytest.mark.parametrize("flaw", ["K=24", "one byte in", "transposed", "sliced", "broadcast"])
def test_awkward_operands(kernel, flaw):
    a, b = operands("row", 272, 400, {"K=24": 24, "sliced": 328}.get(flaw, 320))
    data = a.data.view(torch.uint8)
    if flaw == "one byte in":
        data = torch.cat([data.new_zeros(1), data.flatten()])[1:].view(data.shape)
    elif flaw == "transposed":
        data = data.t().contiguous().t()
    elif flaw == "sliced":
        data = torch.cat([data, torch.full_like(data, 0x7F)], dim=1)[:, :328]
        padded = torch.cat([b.data.view(torch.uint8)] * 2, dim=1)
        b = Quantized(padded[:, :328].view(fp8()), b.scale)
    elif flaw == "broadcast":
        data = data[:1].expand(data.shape)
    check(Quantized(data.view(fp8()), a.scale), b, kernel=kernel)


@every_kernel
@pytest.mark.parametrize(("N", "margin"), [(33, 3), (400, 16)])
def test_nothing_is_written_around_the_output(kernel, N, margin):
    a, b = operands("row", 272, N, 320)
    guarded = torch.full((272 + 2 * margin, N + 2 * margin), 7, dtype=torch.bfloat16, device="cuda")
    out = guarded[margin:-margin, margin:-margin].fill_(torch.nan)
    assert check(a, b, out=out, kernel=kernel) is out
    out.fill_(7)
    assert (guarded == 7).all()


@every_kernel
@every_scaling
def test_precise_accumulation_keeps_small_terms(kernel, scaling):
    ones = torch.ones((512, 4096), device="cuda")
    largest = ones[:, 0] = torch.finfo(fp8()).max
    shapes = {"tensor": [(), ()], "row": [(512, 1), (512, 1)], "block": [(512, 32), (4, 32)]}
    a, b = (Quantized(ones.to(fp8()), ones.new_ones(shape)) for shape in shapes[scaling])
    assert (kernels.gemm(a, b, kernel=kernel) == torch.tensor(largest**2 + 4095).bfloat16()).all()


@every_kernel
def test_zero_rows_give_zeros_and_a_nan_stays_in_its_row(kernel):
    x = varied(272, 320)
    x[1], x[2, 3] = 0, torch.nan
    b = reference.quantize_rowwise(varied(400, 320), fp8())
    output = kernels.gemm(reference.quantize_rowwise(x, fp8()), b, kernel=kernel)
    assert not output[1].any()
    assert output[2].isnan().all() and output.isnan().sum() == 400


@every_scaling
def test_leading_dimensions_are_kept(scaling):
    quantize_a, quantize_b = QUANTIZE[scaling]
    a, b = quantize_a(varied(2, 136, 320), fp8()), quantize_b(varied(400, 320), fp8())
    assert check(a, b).shape == (2, 136, 400)


@every_kernel
@pytest.mark.parametrize(("M", "N", "K"), [(0, 128, 128), (128, 0, 128), (128, 128, 0)])
def test_empty_operands(kernel, M, N, K):
    a, b = (
        Quantized(torch.empty((n, K), dtype=fp8(), device="cuda"), torch.ones((n, 1)).cuda())
        for n in (M, N)
    )
    bias = torch.arange(N, dtype=torch.bfloat16, device="cuda")
    assert torch.equal(kernels.gemm(a, b, bias, kernel=kernel), bias.expand(M, N))


def test_offsets_past_two_to_the_31_do_not_wrap():
    tail, b = operands("row", 128, 4096, 4096)
    data = torch.zeros((524_416, 4096), dtype=fp8(), device="cuda")
    a = Quantized(data, torch.ones((len(data), 1), device="cuda"))
    a.data[-128:], a.scale[-128:] = tail
    out = torch.empty(data.shape, dtype=torch.bfloat16, device="cuda")
    for kernel in KERNELS:
        out[-128:] = torch.nan
        kernels.gemm(a, b, out=out, kernel=kernel)
        assert error(out[-128:], reference.gemm(tail, b)) < 3e-3, kernel
    del a, data, out
    torch.cuda.empty_cache()


@pytest.mark.skipif(not HAS_GLUON, reason="this Triton's Gluon is too old")
@pytest.mark.parametrize(("scaling", "fast"), [("row", True), ("row", False), ("block", False)])
@pytest.mark.parametrize(
    ("m", "n", "splits"),
    [(8, 64, 1), (32, 128, 1), (16, 64, 5), (64, 48, 1), (128, 144, 1), (128, 192, 3)],
)
def test_swapped_uneven_and_split_tiles_with_ragged_edges(scaling, fast, m, n, splits):
    M, N = {8: 75, 16: 11, 32: 75}.get(m, 1099), 2456
    a, b = operands(scaling, M, N, 1424)
    guarded = torch.full((M + 32, N + 32), 7, dtype=torch.bfloat16, device="cuda")
    out, bias = guarded[16:-16, 16:-16].fill_(torch.nan), varied(N) * 50
    tile = Tile(m=m, n=n, k=128, stages=4, group=8, splits=splits, occupancy=2 if m < 64 else 1)
    options = {"kernel": "gluon", "tile": tile, "fast_accumulation": fast}
    check(a, b, bias, 6e-3 if fast else 3e-3, out=out, **options)
    assert all(torch.equal(out, kernels.gemm(a, b, bias, **options)) for _ in range(10))
    out.fill_(7)
    assert (guarded == 7).all()


@pytest.mark.skipif(not HAS_GLUON, reason="this Triton's Gluon is too old")
@pytest.mark.parametrize(("scaling", "stages", "splits"), [("tensor", 2, 1), ("row", 5, 2)])
@pytest.mark.parametrize("steps", [7, 8, 16, 35])
def test_overlapped_steps_give_the_bits_of_plain_ones(scaling, stages, splits, steps):
    a, b = operands(scaling, 2064, 2448, 128 * steps - 16)
    square, plain = (Tile(m=128, n=n, k=128, stages=stages, splits=splits) for n in (128, 64))
    expected = check(a, b, kernel="gluon", tile=plain)
    assert all(torch.equal(kernels.gemm(a, b, tile=square), expected) for _ in range(10))


@pytest.mark.parametrize("M", [3, 200])
def test_each_product_of_a_chain_waits_for_the_one_before(M):
    """A launch may begin before the previous kernel ends, and must not touch memory until then."""
    a, b = operands("row", M, 4096, 4096)
    scales = torch.ones((M, 4096), device="cuda")
    chained = Quantized(a.data, scales.view(-1)[-M:, None])

    def chain(wait):
        scales.fill_(1)
        torch.cuda._sleep(2_000_000)
        kernels.gemm(a, b, out=scales)
        wait()
        return kernels.gemm(chained, b)

    expected = chain(torch.cuda.synchronize)
    assert all(torch.equal(chain(lambda: None), expected) for _ in range(10))
