"""Every kernel, with every tile of a target's table, compiled for a GPU that is not here."""

import re

import pytest
import torch

import kernelwatch_kernels as kernels
from kernelwatch_kernels import Quantized
from kernelwatch_kernels.casts.amax import partial_maxima
from kernelwatch_kernels.suite.gemms import plan_of
from kernelwatch_kernels.targets import target_of
from kernelwatch_kernels.tiles import Rule, Tile, table_for
from tests.support.ahead_of_time import SHARED_MEMORY, assembly, compiling_for, registers_and_spills
from tests.support.fp8 import meta

ARCHS = ["sm90", "gfx942", "sm89"]

FP8_MATRIX_INSTRUCTION = {
    "sm90": r"wgmma\.mma_async\S*\.e4m3\.e4m3",
    "sm89": r"mma\.sync\S*\.e4m3\.e4m3",
    "gfx942": r"v_mfma_f32_\w+_fp8_fp8",
}
FP8_CONVERSION = {
    "sm90": r"cvt\.rn\.satfinite\.e4m3x2\.f32",
    "sm89": r"cvt\.rn\.satfinite\.e4m3x2\.f32",
    "gfx942": r"v_cvt_pk_fp8_f32",
}
WAVE = {"sm90": 32, "sm89": 32, "gfx942": 64}


def rules(prefixes):
    """Each distinct tile once."""
    return [
        pytest.param(arch, key, rule, id=f"{arch}-{key}-{index}")
        for arch in ARCHS
        for key, its_rules in table_for(arch).kernels.items()
        if key.startswith(prefixes)
        for index, rule in enumerate({rule.tile: rule for rule in its_rules}.values())
    ]


def operands(scaling, M=8192, N=8192, K=8192):
    dtype = target_of(torch.device("meta")).dtype("e4m3")
    scales = {"tensor": [(), ()], "row": [(M, 1), (N, 1)], "block": [(M, 64), (N // 128, 64)]}
    return [
        Quantized(meta(rows, K, dtype=dtype), meta(*shape, dtype=torch.float32))
        for rows, shape in zip((M, N), scales[scaling], strict=True)
    ]


def assert_fits(arch, compiled):
    assert compiled
    for kernel in compiled:
        assert kernel.metadata.shared <= SHARED_MEMORY[arch]
        assert kernel.metadata.num_warps * WAVE[arch] <= 1024
        assert registers_and_spills(kernel)[1] == 0


def gluon_rules():
    """The tiles that come closest to a limit, and one of each other kind."""
    tiles = [
        Tile(m=m, n=n, k=128, stages=16, group=16, **more)
        for m, n, more in [
            (128, 256, {}),
            (128, 192, {}),
            (128, 128, {}),
            (64, 48, {}),
            (32, 128, {"occupancy": 2, "splits": 2}),
        ]
    ]
    return [
        pytest.param("sm90", key, Rule(tile), id=f"sm90-{key}-{tile.m}x{tile.n}")
        for key in ("gemm_gluon", "gemm_gluon_precise")
        for tile in tiles
    ]


@pytest.mark.parametrize(("arch", "key", "rule"), [*rules("gemm_"), *gluon_rules()])
def test_gemms_use_fp8_matrix_instructions_and_fit(arch, key, rule):
    kernel, precise = key.split("_")[1], key.endswith("_precise")
    options = {"kernel": kernel, "tile": rule.tile, "fast_accumulation": not precise}
    with compiling_for(arch) as compiled:
        # Rowwise with a bias needs the most memory, and block scales have a loop of their own.
        kernels.gemm(*operands("row"), meta(8192), **options)
        if precise:
            kernels.gemm(*operands("block"), meta(8192, dtype=torch.float32), **options)
        if precise and kernel == "gluon":  # A layer's backward pass.
            kernels.gemm(*operands("tensor"), **options)
    assert_fits(arch, compiled)
    assert compiled[0].metadata.shared * rule.tile.occupancy <= SHARED_MEMORY[arch]
    for one in [one for one in compiled if one.name != "add_splits_kernel"]:
        assert one.name == f"gemm_{kernel}_kernel"
        assert re.search(FP8_MATRIX_INSTRUCTION[arch], assembly(one))
        assert ("cp.async.bulk.tensor" in assembly(one)) == (kernel in ("tma", "gluon"))


@pytest.mark.parametrize(("arch", "key", "rule"), rules(("quantize", "gelu", "cast")))
def test_casts_round_once_from_float32_and_fit(arch, key, rule):
    with compiling_for(arch) as compiled:
        getattr(kernels, key)(meta(8192, rule.up_to.get("K", 28672)), tile=rule.tile)
    assert_fits(arch, compiled)
    assert re.search(FP8_CONVERSION[arch], assembly(compiled[-1]))


@pytest.mark.parametrize("arch", ARCHS)
def test_the_other_kernels_and_a_training_step_fit(arch):
    x = meta(8192, 8192).requires_grad_()
    layer = kernels.Float8Linear(8192, 8192, device="meta", delayed=kernels.DelayedScaling())
    with compiling_for(arch) as compiled:
        partial_maxima(x)
        kernels.dequantize(operands("row")[0])
        layer(x).sum().backward()
    assert_fits(arch, compiled)


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize(("tokens", "bias"), [(256, False), (8192, True)])
def test_the_feed_forward_block_fits_and_casts_in_its_gemm_on_hopper(arch, tokens, bias):
    block = kernels.Float8FeedForward(1024, 4096, bias, device="meta", dtype=torch.bfloat16)
    with compiling_for(arch) as compiled, torch.no_grad():
        block(meta(tokens, 1024))
    assert_fits(arch, compiled)
    first_gemm = next(kernel for kernel in compiled if kernel.name.startswith("gemm_"))
    assert bool(re.search(FP8_CONVERSION[arch], assembly(first_gemm))) == (arch == "sm90")


def test_a_plan_names_the_tile_that_is_compiled():
    with compiling_for("sm90") as compiled:
        a, b = operands("block", M=256)
        chosen = plan_of(a, b, "gluon", fast=False)
        kernels.gemm(a, b, kernel="gluon")
    assert chosen.tile.stages == compiled[0].metadata.num_stages < 16


@pytest.mark.parametrize(
    ("kernel", "tile", "message"),
    [
        ("gluon", Tile(m=32, n=256, k=128, stages=4), "an m x n of 8x64"),
        ("tma", Tile(m=128, n=192, k=128), "n must be a power of 2"),
    ],
)
def test_a_tile_that_a_kernel_cannot_take_is_named(kernel, tile, message):
    with compiling_for("sm90"), pytest.raises(ValueError, match=message):
        kernels.gemm(*operands("row"), kernel=kernel, tile=tile)


def test_mi300x_gets_the_fnuz_types_clamped_to_their_maximum():
    with compiling_for("gfx942") as compiled:
        types = [kernels.quantize_rowwise(meta(8, 256), f).data.dtype for f in ("e4m3", "e5m2")]
    assert types == [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
    assert compiled[0].metadata.warp_size == 64
    assert "tt.clampf" in compiled[0].asm["ttir"] and "2.400000e+02" in compiled[0].asm["ttir"]


@pytest.mark.parametrize(("arch", "K"), [("gfx942", 8192), ("sm90", 24)])
def test_tma_gives_way_where_it_cannot_run(arch, K):
    with compiling_for(arch) as compiled:
        kernels.gemm(*operands("row", 64, 64, K), kernel="tma")
    assert [kernel.name for kernel in compiled] == ["gemm_persistent_kernel"]
