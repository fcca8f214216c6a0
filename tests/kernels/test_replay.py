"""The short launch path must launch exactly what the long one would."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode

import kernelwatch_kernels as kernels
from kernelwatch_kernels import Quantized, Tile, internals, reference, replay
from kernelwatch_kernels.layers.hidden import hidden_activations
from kernelwatch_kernels.layers.linear import _forward, _input_gradient
from kernelwatch_runner.worker.timers import no_collection
from kernelwatch_runner.worker.triton_kernels import watching_launches
from tests.support.fp8 import assert_identical, error, fp8, varied
from tests.support.stub_driver import listening

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="the stub replaces libcuda")
pytestmark = pytest.mark.skipif(not internals.CAN_REPLAY, reason="there is no short path here")


def bf16(*shape):
    return torch.zeros(shape, dtype=torch.bfloat16)


def rowwise(M, K=256):
    return Quantized(torch.zeros((M, K), dtype=torch.float8_e4m3fn), torch.ones(M, 1))


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    return [t for one in value for t in tensors_in(one)] if isinstance(value, tuple) else []


def observe(card, function, arguments):
    """A call's results and launches, with each address replaced by the tensor that it names."""
    card.launches.clear()
    results = tensors_in(returned := function(*arguments))
    known = [tensor.data_ptr() for tensor in (*tensors_in(arguments), *results)]

    def named(parameter):
        address = int.from_bytes(parameter[:8], "little")
        if address < 2**32:
            return parameter
        if address not in known:
            known.append(address)
        return known.index(address), parameter[8:]

    launches = [(*one[:3], list(map(named, one.parameters))) for one in card.launches]
    kinds = [type(one) for one in (returned, *(returned if isinstance(returned, tuple) else ()))]
    layouts = [(one.shape, one.stride(), one.untyped_storage().nbytes()) for one in results]
    return (kinds, layouts, [one.dtype for one in results]), launches


@contextmanager
def long_path():
    """Nothing is freed meanwhile, so that two temporaries never share an address."""
    with mock.patch.object(replay.active, "trace", replay.Trace()):
        yield


@contextmanager
def short_path():
    with mock.patch("torch.cuda.device", side_effect=AssertionError("Triton was asked to launch")):
        yield


RULE = (0, False, False)
SPLIT = Tile(m=16, n=64, k=128, stages=4, splits=2)
CALLS = {
    "rowwise": (kernels.quantize_rowwise, lambda: (bf16(2, 24, 256),)),
    "groupwise": (kernels.quantize_groupwise, lambda: (bf16(2, 24, 256),)),
    "blockwise": (kernels.quantize_blockwise, lambda: (bf16(48, 256),)),
    "cast_transpose": (kernels.cast_transpose, lambda: (bf16(37, 512)[:, :256],)),
    "unpadded": (kernels.cast_transpose, lambda: (bf16(48, 256),)),
    "dequantize": (kernels.dequantize, lambda: (rowwise(48),)),
    "gemm": (kernels.gemm, lambda: (rowwise(144), rowwise(80), bf16(80))),
    "split": (lambda a, b: kernels.gemm(a, b, tile=SPLIT), lambda: (rowwise(16), rowwise(80))),
    "out": (
        lambda a, b, out: kernels.gemm(a, b, out=out, kernel="tma"),
        lambda: (rowwise(48), rowwise(80), bf16(48, 160)[:, :80]),
    ),
    "hidden": (hidden_activations, lambda: (bf16(144, 256), bf16(80, 256), None, torch.bfloat16)),
    "linear": (
        lambda x, w, *state: _forward(x, w, None, x.dtype, True, True, *state, RULE, *state, RULE),
        lambda: (bf16(48, 256), bf16(80, 256), torch.zeros(4), torch.ones(())),
    ),
    "gradient": (
        lambda g, w, scale: _input_gradient(g, w, scale, g.dtype, True, g.dtype, None, None, RULE),
        lambda: (bf16(48, 256), rowwise(80).data, torch.ones(())),
    ),
}


@without_gpu
@pytest.mark.parametrize("name", CALLS)
def test_a_replay_hands_the_driver_what_triton_would(name):
    function, make = CALLS[name]
    recorded, arguments = make(), make()
    with listening() as card:
        function(*recorded)
        card.stream = 0x5000
        with long_path():
            expected = observe(card, function, arguments)
        with short_path():
            assert observe(card, function, arguments) == expected
    assert expected[1] and all(launch[2] == 0x5000 for launch in expected[1])


@without_gpu
@pytest.mark.parametrize("name", CALLS)
def test_a_recorded_function_asks_torch_only_for_memory_and_views(name):
    """Any other operator would be missing from its replays."""
    others = []

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if not operator.is_view and "empty" not in str(operator):
                others.append(operator)
            return operator(*args, **kwargs or {})

    function, make = CALLS[name]
    arguments = make()
    with listening() as card, long_path(), Operators():
        function(*arguments)
    assert card.launches and not others


@without_gpu
@pytest.mark.parametrize(
    "changed",
    [
        bf16(40, 256),
        bf16(48, 512)[:, :256],
        bf16(12289)[1:].view(48, 256),
        bf16(256, 48).t(),
    ],
    ids=["shape", "stride", "alignment", "copied"],
)
def test_another_layout_never_gets_the_first_one_s_launch(changed):
    with listening() as card:
        first = observe(card, kernels.quantize_rowwise, (bf16(48, 256),))
        with long_path():
            expected = observe(card, kernels.quantize_rowwise, (changed,))
        for _ in range(2):
            assert observe(card, kernels.quantize_rowwise, (changed,)) == expected
    assert expected != first


@without_gpu
def test_operands_that_were_one_tensor_may_be_two_later():
    a, b = rowwise(160), rowwise(160)
    with listening() as card:
        for arguments in [(a, a), (b, b), (a, b), (b, a), (a, a)]:
            with long_path():
                expected = observe(card, kernels.gemm, arguments)
            assert observe(card, kernels.gemm, arguments) == expected


@without_gpu
def test_evidence_and_launch_hooks_still_see_a_recorded_call():
    x, seen, runtime = bf16(48, 256), [], triton.knobs.runtime
    with listening():
        kernels.quantize_rowwise(x)
        with watching_launches() as launched:
            kernels.quantize_rowwise(x)
        with mock.patch.object(runtime, "launch_enter_hook", seen.append):
            kernels.quantize_rowwise(x)
        with short_path():
            kernels.quantize_rowwise(x)
    assert launched["quantize_rowwise_kernel"].options["BLOCK_K"] == 256
    assert [one.get()["name"] for one in seen] == ["quantize_rowwise_kernel"]


@without_gpu
def test_only_the_newest_recordings_are_kept():
    @replay.replayed
    def cast(x: torch.Tensor):
        return tuple(kernels.quantize_rowwise(x))

    with listening(), mock.patch.object(replay, "_MOST_RECORDINGS", 2):
        for rows in (16, 32, 48):
            cast(bf16(rows, 256))
        with short_path():
            assert cast(bf16(32, 256))[0].shape == (32, 256)
            with pytest.raises(AssertionError, match="Triton was asked"):
                cast(bf16(16, 256))


@without_gpu
def test_recording_keeps_no_result_alive_until_a_garbage_collection():
    @replay.replayed
    def cast(x: torch.Tensor):
        return kernels.cast_transpose(x)

    with listening(), no_collection():
        kernels.cast_transpose(bf16(48, 256))  # Triton's compiler has cycles of its own.
        held = list(map(weakref.ref, tensors_in(cast(bf16(48, 256)))))
        assert [one() is None for one in held] == [True] * 4


@without_gpu
@pytest.mark.parametrize("delayed", [None, kernels.DelayedScaling()], ids=["dynamic", "delayed"])
def test_a_compiled_layer_replays_the_launches_of_an_eager_one(delayed):
    layer = kernels.Float8Linear(256, 80, dtype=torch.bfloat16, delayed=delayed)
    x = bf16(48, 256).requires_grad_()

    def step(forward):
        card.launches.clear()
        torch.autograd.grad(forward(x), (x, layer.weight, layer.bias), bf16(48, 80))
        return sorted(launch[:2] for launch in card.launches)

    with listening() as card:
        step(layer)
        expected = step(layer)
        compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
        step(compiled)
        versions = [state._version for state in layer.buffers()]
        with short_path():
            assert step(compiled) == expected
    assert len(expected) == 10
    assert all(new._version > old for new, old in zip(layer.buffers(), versions, strict=True))


def product(x, weight):
    return kernels.gemm(kernels.quantize_rowwise(x), kernels.quantize_rowwise(weight))


@pytest.mark.gpu
def test_replays_follow_new_tensors_and_new_values():
    xs, weight = [varied(272, 512) * size for size in (1, 2, 3)], varied(400, 512)
    product(xs[0], weight)
    for x in xs * 2:
        x.neg_()
        with short_path():
            a, output = kernels.quantize_rowwise(x), product(x, weight)
        assert_identical(a, reference.quantize_rowwise(x, fp8()))
        assert error(output, reference.gemm(a, reference.quantize_rowwise(weight, fp8()))) < 3e-3


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [16, 272])
def test_threads_replay_on_their_own_streams(tokens):
    xs, weight = [varied(tokens, 4096) * size for size in (1, 2, 3, 5)], varied(400, 4096)
    expected, outputs = [product(x, weight) for x in xs], {}
    torch.cuda.synchronize()

    def work(index):
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros_like(xs[index])
            torch.cuda._sleep(10_000_000)
            late.copy_(xs[index])
            outputs[index] = [product(late, weight) for _ in range(50)]

    threads = [threading.Thread(target=work, args=(index,)) for index in range(len(xs))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.cuda.synchronize()
    assert all(torch.equal(one, expected[index]) for index in range(4) for one in outputs[index])


@pytest.mark.gpu
@pytest.mark.parametrize("path", [short_path, long_path])
def test_a_gemm_can_be_a_thread_s_first_call(path):
    a, b = (kernels.quantize_rowwise(varied(rows, 512)) for rows in (272, 400))
    expected, moved = kernels.gemm(a, b), Quantized(a.data.clone(), a.scale)

    def work():
        with path():
            return kernels.gemm(moved, b)

    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(work).result(), expected)


@pytest.mark.gpu
def test_a_replay_runs_on_the_card_of_its_input():
    if torch.cuda.device_count() < 2:
        pytest.skip("it needs two GPUs")
    x, weight = varied(272, 512), varied(400, 512)
    expected = product(x, weight)
    for _ in range(2):
        output = product(x.to("cuda:1"), weight.to("cuda:1"))
        assert output.device.index == 1 and torch.equal(output.to(x.device), expected)
