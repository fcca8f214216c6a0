"""A Linear layer whose three matrix products run in FP8."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from kernelwatch_kernels.casts.delayed import DelayedScaler, DelayedScaling
from kernelwatch_kernels.checks import as_rows, require_device
from kernelwatch_kernels.internals import bare_apply, needs_full_apply
from kernelwatch_kernels.layers.operators import cast_operand, product
from kernelwatch_kernels.replay import replayed

Model = TypeVar("Model", bound=nn.Module)


class Float8Linear(nn.Linear):
    """`nn.Linear` with tensorwise scales: e4m3 for inputs and weights, e5m2 for gradients.

    The parameters keep their type and are quantized on every call. The forward product
    accumulates fast, and the two backward products precisely. Scaling is dynamic unless `delayed`
    gives a recipe, and always dynamic after `eval()`, which so leaves the history alone.
    """

    scalers: nn.ModuleDict | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        delayed: DelayedScaling | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.scalers = _scalers(delayed, self.weight.device)

    def forward(self, input: Tensor) -> Tensor:
        # Every call here shows in a small step, which autograd's second thread slows twofold.
        weight, bias, dtype = self.weight, self.bias, output_dtype(input)
        wanted = (
            input.dtype if input.requires_grad else None,
            weight.dtype if weight.requires_grad else None,
            bias.dtype if bias is not None and bias.requires_grad else None,
        )
        trains = torch.is_grad_enabled() and wanted != (None, None, None)
        scalers = self.scalers if self.training else None
        delays, unused = (_DYNAMIC, ()) if scalers is None else _delays(scalers, trains)
        output: Tensor
        if not trains:
            output = _forward(input, weight, bias, dtype, False, False, *delays[0], *delays[1])[0]
        else:
            apply: Any = _Float8LinearFunction.apply if needs_full_apply() else _bare_apply
            output = apply(input, weight, bias, (dtype, wanted, delays))
        for scaler in unused:
            _note_first_use(scaler, scalers, output)
        return output


def convert_to_float8(
    model: Model,
    *,
    delayed: DelayedScaling | None = None,
    only: Callable[[str, nn.Linear], bool] | None = None,
) -> Model:
    """Turn each `nn.Linear` that `only(name, layer)` accepts into a `Float8Linear`, in place.

    The layers stay the same objects, so optimizers, hooks and tied weights keep working.
    Subclasses of `nn.Linear` have behaviour of their own, and are left alone.
    """
    for name, layer in list(model.named_modules()):
        if type(layer) is nn.Linear and (only is None or only(name, layer)):
            layer.__class__ = Float8Linear
            assert isinstance(layer, Float8Linear)
            layer.scalers = _scalers(delayed, layer.weight.device)
    return model


def check_input(x: Tensor, weight: Tensor) -> None:
    if x.ndim == 0 or x.shape[-1] != weight.shape[1]:
        raise ValueError(
            f"the input has shape {tuple(x.shape)}; it must be (..., {weight.shape[1]})"
        )
    require_device("the layer's weight", weight, x.device)


def output_dtype(x: Tensor) -> torch.dtype:
    """Under autocast, float32 goes straight to FP8, without a BF16 copy in between."""
    autocast = x.is_cuda and torch.is_autocast_enabled("cuda")
    return torch.get_autocast_dtype("cuda") if autocast else x.dtype


def _scalers(recipe: DelayedScaling | None, device: torch.device) -> nn.ModuleDict | None:
    if recipe is None:
        return None
    if not isinstance(recipe, DelayedScaling):
        raise TypeError(f"delayed is {recipe!r}; pass DelayedScaling(), or None for dynamic scales")
    return nn.ModuleDict(
        {
            "input": DelayedScaler(recipe, "e4m3", device),
            "weight": DelayedScaler(recipe, "e4m3", device),
            "gradient": DelayedScaler(recipe, "e5m2", device),
        }
    )


_Rule = tuple[int, bool, bool]
"""The margin, whether the newest maximum counts alone, and whether this is the first use."""
_Delay = tuple[Tensor | None, Tensor | None, _Rule]
"""A history, its scale and their rule."""
_DYNAMIC: Sequence[_Delay] = 3 * ((None, None, (0, False, False)),)
_Call = tuple[torch.dtype, tuple[torch.dtype | None, ...], Sequence[_Delay]]
"""The output's type, that of each gradient or None if it is not wanted, and the three delays."""


def _delays(scalers: nn.ModuleDict, trains: bool) -> tuple[list[_Delay], list[DelayedScaler]]:
    """Those of the input, the weight and the gradient, and the scalers that they use first."""
    delays, unused = [], []
    # A module's own look-ups of members and buffers run in Python.
    members: Any = scalers._modules
    for name in ("input", "weight", "gradient") if trains else ("input", "weight"):
        scaler = members[name]
        buffers, recipe, is_unused = scaler._buffers, scaler.recipe, scaler.unused
        rule = (recipe.margin, recipe.amax == "most_recent", is_unused)
        delays.append((buffers["history"], buffers["scale"], rule))
        if is_unused:
            unused.append(scaler)
    return delays, unused


def _note_first_use(scaler: DelayedScaler, scalers: Any, output: Tensor) -> None:
    """Only a backward pass uses the gradient's scaler. Compiled code must assume that one comes."""

    def after_backward(*_: object) -> None:
        scaler.first_use()

    if scaler is not scalers["gradient"] or torch.compiler.is_compiling():
        scaler.first_use()
    elif output.grad_fn is not None:
        output.grad_fn.register_hook(after_backward)


@replayed
def _forward(
    x: Tensor, weight: Tensor, bias: Tensor | None,
    dtype: torch.dtype, transpose_x: bool, transpose_weight: bool,
    x_history: Tensor | None, x_scale: Tensor | None, x_rule: _Rule,
    w_history: Tensor | None, w_scale: Tensor | None, w_rule: _Rule,
) -> tuple[Tensor, ...]:  # fmt: skip
    """The output, and then what the backward pass needs."""
    check_input(x, weight)
    x8, x8_t, x_used, _ = cast_operand(x, False, transpose_x, None, x_history, x_scale, *x_rule)
    w8, w8_t, w_used, _ = cast_operand(
        weight, False, transpose_weight, None, w_history, w_scale, *w_rule
    )
    return product(x8, w8, dtype, x_used, w_used, bias, True), x8_t, x_used, w8_t, w_used


@replayed
def _input_gradient(
    gradient: Tensor, w8_t: Tensor, w_scale: Tensor,
    dtype: torch.dtype | None, transpose: bool, sums_dtype: torch.dtype | None,
    history: Tensor | None, scale: Tensor | None, rule: _Rule,
) -> tuple[Tensor | None, Tensor, Tensor, Tensor]:  # fmt: skip
    """It is left out if it has no `dtype`. The rest is for the other two gradients."""
    g8, g8_t, used, sums = cast_operand(
        gradient, True, transpose, sums_dtype, history, scale, *rule
    )
    x_gradient = None if dtype is None else product(g8, w8_t, dtype, used, w_scale, None, False)
    return x_gradient, g8_t, used, sums


@replayed
def _weight_gradient(
    g8_t: Tensor, x8_t: Tensor, g_scale: Tensor, x_scale: Tensor, dtype: torch.dtype
) -> tuple[Tensor]:
    """Apart from the input's, so that the untransposed gradient is freed first."""
    return (product(g8_t, x8_t, dtype, g_scale, x_scale, None, False),)


class _Float8LinearFunction(torch.autograd.Function):
    """FP8 instructions need K contiguous in both operands, so backward needs every transpose.

    Only the FP8 transposes are kept for it: half the bytes that `nn.Linear` keeps in BF16.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, call: _Call) -> Tensor:
        dtype, (x_dtype, weight_dtype, _), (x_delay, w_delay, _) = ctx.call = call
        output, *saved = _forward(
            x, weight, bias, dtype, weight_dtype is not None, x_dtype is not None,
            *x_delay, *w_delay,
        )  # fmt: skip
        ctx.save_for_backward(*saved)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        # Gradients are recorded here only under `create_graph`, and the guard is slow.
        return (_guarded_backward if torch.is_grad_enabled() else _backward)(ctx, gradients[0])


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    x8_t, x_scale, w8_t, w_scale = ctx.saved_tensors
    _, (x_dtype, weight_dtype, bias_dtype), (_, _, delay) = ctx.call
    x_gradient, g8_t, g_scale, sums = _input_gradient(
        as_rows("the gradient", gradient), w8_t, w_scale,
        x_dtype, weight_dtype is not None, bias_dtype, *delay,
    )  # fmt: skip
    if x_gradient is not None and gradient.ndim != 2:
        x_gradient = x_gradient.view(*gradient.shape[:-1], w8_t.shape[0])
    weight_gradient = None
    if weight_dtype is not None:
        (weight_gradient,) = _weight_gradient(g8_t, x8_t, g_scale, x_scale, weight_dtype)
    return x_gradient, weight_gradient, None if bias_dtype is None else sums, None


_guarded_backward = torch.autograd.function.once_differentiable(_backward)
_bare_apply = bare_apply(_Float8LinearFunction)
