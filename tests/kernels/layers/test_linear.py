import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from kernelwatch_kernels import DelayedScaling, Float8FeedForward, Float8Linear, convert_to_float8
from tests.support.ahead_of_time import compiling_for
from tests.support.fp8 import error, meta

both_scalings = pytest.mark.parametrize(
    "delayed", [None, DelayedScaling()], ids=["dynamic", "delayed"]
)


def pair(delayed, K=512, N=768, dtype=torch.bfloat16):
    torch.manual_seed(0)
    plain = nn.Linear(K, N, device="cuda", dtype=dtype)
    return plain, convert_to_float8(copy.deepcopy(plain), delayed=delayed)


def step(layer, x, forward=None):
    """The output and the gradients, for an output gradient too small for e5m2 without a scale."""
    x = x.detach().requires_grad_()
    output = (layer if forward is None else forward)(x)
    gradient = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)) * 1e-7
    return output, *torch.autograd.grad(output, (x, layer.weight, layer.bias), gradient.to(output))


def assert_within_fp8_error(ours, theirs):
    for got, expected, bound in zip(ours, theirs, (0.05, 0.075, 0.075, 0.005), strict=True):
        assert got.dtype == expected.dtype
        assert error(got, expected) < bound


@pytest.mark.gpu
@both_scalings
@pytest.mark.parametrize(("lead", "K", "N"), [((4, 256), 512, 768), ((37,), 100, 33)])
def test_output_and_gradients_match_bf16(delayed, lead, K, N):
    plain, layer = pair(delayed, K, N)
    for _ in range(3):
        x = torch.randn((*lead, K), device="cuda", dtype=torch.bfloat16)
        assert_within_fp8_error(step(layer, x), step(plain, x))


@pytest.mark.gpu
def test_autocast_gives_bf16_outputs_and_float32_gradients():
    plain, layer = pair(None, dtype=torch.float32)
    x = torch.randn((1024, 512), device="cuda")
    autocast = torch.autocast("cuda", torch.bfloat16)
    assert_within_fp8_error(step(layer, x, autocast(layer)), step(plain, x, autocast(plain)))


@pytest.mark.gpu
@both_scalings
def test_compiled_equals_eager(delayed):
    eager = pair(delayed)[1]
    layer = copy.deepcopy(eager)
    compiled = torch.compile(layer, fullgraph=True)
    for size in (1, 4, 2):
        x = torch.randn((1024, 512), device="cuda", dtype=torch.bfloat16) * size
        for got, expected in zip(step(layer, x, compiled), step(eager, x), strict=True):
            assert error(got, expected) < 1e-3
    assert all(map(torch.equal, layer.buffers(), eager.buffers()))


@pytest.mark.gpu
@both_scalings
def test_a_small_model_trains_as_well_as_in_bf16(delayed):
    def final_loss(model):
        optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
        losses = []
        for x, y in zip(inputs, labels, strict=True):
            with torch.autocast("cuda", torch.bfloat16):
                losses.append(F.cross_entropy(model(x), y))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
        return float(losses[0].detach()), float(torch.stack(losses[-20:]).detach().mean())

    torch.manual_seed(0)
    inputs = torch.randn((200, 512, 256), device="cuda")
    labels = (inputs @ torch.randn((256, 256), device="cuda")).argmax(dim=-1)
    model = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256)).cuda()
    _, in_fp8 = final_loss(convert_to_float8(copy.deepcopy(model), delayed=delayed))
    first, in_bf16 = final_loss(model)
    assert in_bf16 < first / 2
    assert in_fp8 == pytest.approx(in_bf16, rel=0.03)


@pytest.mark.gpu
def test_an_empty_batch_gives_zero_gradients():
    layer = pair(None)[1]
    output, _, weight, bias = step(layer, torch.empty((0, 512), device="cuda").bfloat16())
    assert output.shape == (0, 768)
    assert not weight.any() and not bias.any()


@pytest.mark.gpu
def test_evaluation_leaves_the_history_alone():
    layer = pair(DelayedScaling())[1].eval()
    step(layer, torch.randn((1024, 512), device="cuda", dtype=torch.bfloat16))
    assert not any(scaler.history.any() for scaler in layer.scalers.values())


@pytest.mark.gpu
@both_scalings
def test_a_cuda_graph_replays_the_step_on_new_inputs(delayed):
    eager = pair(delayed)[1]
    x = torch.randn((1024, 512), device="cuda", dtype=torch.bfloat16, requires_grad=True)
    layer, gradient = copy.deepcopy(eager), torch.randn((1024, 768)).to(x)

    def gradients(module):
        output = module(x)
        return output.detach(), *torch.autograd.grad(output, (x, module.weight), gradient)

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        gradients(layer), gradients(eager)
    with torch.cuda.graph(graph, stream=stream):
        replayed = gradients(layer)
    for size in (4, 0.5):
        x.data.normal_(std=size)
        graph.replay()
        assert all(map(torch.equal, replayed, gradients(eager)))


@both_scalings
def test_it_compiles_as_one_graph(delayed):
    layer = Float8Linear(32, 48, device="meta", dtype=torch.bfloat16, delayed=delayed)
    x = meta(2, 8, 32).requires_grad_()
    with compiling_for("sm90"):
        torch.compile(layer, fullgraph=True, backend="aot_eager")(x).sum().backward()
    shapes = [tuple(one.grad.shape) for one in (x, layer.weight, layer.bias)]
    assert shapes == [(2, 8, 32), (48, 32), (48,)]
    assert delayed is None or not any(scaler.unused for scaler in layer.scalers.values())


@pytest.mark.parametrize("kind", [Float8Linear, Float8FeedForward])
def test_an_exported_layer_refuses_to_train(kind):
    layer, x = kind(32, 48, device="meta", dtype=torch.bfloat16), meta(16, 32)
    with compiling_for("sm90"):
        with torch.no_grad():
            exported = torch.export.export(layer, (x,)).module()
        with pytest.raises(RuntimeError, match="exported FP8 layer has no backward pass"):
            exported(x).sum().backward()


def test_conversion_keeps_parameters_hooks_and_checkpoints():
    model = nn.ModuleDict(
        {
            "body": nn.Linear(16, 16),
            "head": nn.Linear(16, 4),
            "attention": nn.MultiheadAttention(16, 2),
        }
    )
    parameters, keys = list(model.parameters()), list(model.state_dict())
    hook = model["body"].register_forward_hook(print)

    convert_to_float8(model, only=lambda name, layer: name != "head")

    converted = [name for name, one in model.named_modules() if isinstance(one, Float8Linear)]
    assert converted == ["body"]
    assert all(new is old for new, old in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == keys
    assert hook.id in model["body"]._forward_hooks


def fits(call):
    """How many delayed scales the call fits to its tensors."""
    with compiling_for("sm90") as compiled:
        call()
    return [kernel.name for kernel in compiled].count("amax_kernel")


@pytest.mark.parametrize("refused", [meta(16, 8), meta(16, 32, dtype=torch.float64)])
def test_a_refused_input_does_not_use_up_the_first_fit_of_the_scales(refused):
    layer = Float8Linear(32, 48, device="meta", dtype=torch.bfloat16, delayed=DelayedScaling())
    with pytest.raises((ValueError, TypeError), match="the input"):
        fits(lambda: layer(refused))
    assert fits(torch.no_grad()(lambda: layer(meta(16, 32)))) == 2
    assert fits(lambda: layer(meta(16, 32)).sum().backward()) == 1
    assert fits(lambda: layer(meta(16, 32)).sum().backward()) == 0


@pytest.mark.parametrize(
    "run",
    [
        lambda layer, x: layer(x),
        lambda layer, x: layer(x.view(2, 8, 32)),
        lambda layer, x: layer(x).relu_(),
        lambda layer, x: checkpoint(layer, x, use_reentrant=False),
        lambda layer, x: checkpoint(layer, x, use_reentrant=True),
    ],
    ids=["plain", "batched", "in place", "checkpoint", "reentrant checkpoint"],
)
def test_a_forward_pass_alone_does_not_use_up_the_first_fit_of_the_gradient(run):
    layer = Float8Linear(32, 48, device="meta", dtype=torch.bfloat16, delayed=DelayedScaling())
    x = meta(16, 32).requires_grad_()
    assert fits(lambda: run(layer, x)) == 2
    assert fits(lambda: run(layer, x).sum().backward()) == 1
    assert fits(lambda: run(layer, x).sum().backward()) == 0


def test_a_second_derivative_is_refused():
    layer, x = Float8Linear(32, 48, device="meta"), meta(16, 32).requires_grad_()
    with compiling_for("sm90"):
        (first,) = torch.autograd.grad(layer(x).square().sum(), x, create_graph=True)
        with pytest.raises(RuntimeError, match="differentiate twice"):
            first.sum().backward()


def test_a_function_transform_gets_torch_s_own_refusal():
    layer = Float8Linear(32, 48, device="meta")
    with pytest.raises(RuntimeError, match="Function with functorch transforms"):
        torch.func.grad(lambda x: layer(x).sum())(meta(16, 32))


def test_a_wrong_width_or_recipe_is_named():
    with pytest.raises(ValueError, match=r"shape \(4, 8\); it must be \(\.\.\., 16\)"):
        Float8Linear(16, 16)(torch.zeros(4, 8))
    with pytest.raises(TypeError, match=r"pass DelayedScaling\(\)"):
        Float8Linear(16, 16, delayed=True)
