import pytest
import torch

from kernelwatch_kernels import DelayedScaler, DelayedScaling, reference
from tests.support.ahead_of_time import compiling_for
from tests.support.fp8 import fp8, meta, same_bytes, untransposed, varied


def amaxes_used(scaler, amaxes):
    """The maximum that each step's scale was fitted to."""
    scales = [scaler(torch.full((16, 16), a, device="cuda")).plain.scale for a in amaxes]
    return pytest.approx([float(scale) * torch.finfo(fp8()).max for scale in scales])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        (DelayedScaling(history=3), [2, 2, 8, 8, 8, 4]),
        (DelayedScaling(history=3, margin=2), [8, 8, 32, 32, 32, 16]),
        (DelayedScaling(history=3, amax="most_recent"), [2, 2, 8, 4, 1, 1]),
        (DelayedScaling(history=1), [2, 2, 8, 4, 1, 1]),
    ],
)
def test_the_scale_follows_the_history(recipe, expected):
    scaler = DelayedScaler(recipe, device="cuda")
    assert amaxes_used(scaler, [2.0, 8.0, 4.0, 1.0, 1.0, 1.0]) == expected


@pytest.mark.gpu
def test_the_newest_maximum_is_last_and_slot_zero_is_free():
    scaler = DelayedScaler(DelayedScaling(history=3), device="cuda")
    amaxes_used(scaler, [2.0, 8.0, 4.0])
    assert scaler.history.tolist() == [0, 8, 4]


@pytest.mark.gpu
def test_zero_and_infinite_maxima_keep_the_scale_without_freezing_it():
    scaler = DelayedScaler(DelayedScaling(history=3), device="cuda")
    amaxes = [2.0, torch.inf, 0.0, torch.nan, torch.inf, 4.0, 1.0]
    assert amaxes_used(scaler, amaxes) == [2, 2, 2, 2, 2, 2, 4]


@pytest.mark.gpu
def test_a_checkpoint_resumes_with_its_scale():
    first, second = (DelayedScaler(DelayedScaling(history=3), device="cuda") for _ in range(2))
    amaxes_used(first, [2.0])
    second.load_state_dict(first.state_dict())
    assert amaxes_used(second, [64.0, 1.0]) == [2, 64]


@pytest.mark.gpu
def test_the_host_never_waits():
    scaler, x = DelayedScaler(device="cuda"), varied(1040, 1280)
    torch.cuda.set_sync_debug_mode("error")
    try:
        layouts = [scaler(x), scaler(x * 4)][-1]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    plain = untransposed(layouts)
    assert same_bytes(plain.data, reference.cast(x * 4, plain.scale, fp8()))


def test_a_refused_input_does_not_use_up_the_first_fit():
    scaler = DelayedScaler(device="meta")
    with compiling_for("sm90") as compiled:
        with pytest.raises(TypeError, match="float64"):
            scaler(meta(16, 32, dtype=torch.float64))
        scaler(meta(16, 32)), scaler(meta(16, 32))
    assert [kernel.name for kernel in compiled].count("amax_kernel") == 1


def test_the_state_stays_float32_in_a_bf16_model():
    scaler = DelayedScaler()
    scaler.scale.fill_(1.001)
    assert float(scaler.bfloat16().scale) == pytest.approx(1.001)
    assert scaler.to("meta", torch.float16).history.dtype == torch.float32
    assert scaler.history.is_meta


@pytest.mark.parametrize("options", [{"history": 0}, {"margin": -1}, {"amax": "mean"}])
def test_a_bad_recipe_names_its_field(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is .* it must be"):
        DelayedScaling(**options)
