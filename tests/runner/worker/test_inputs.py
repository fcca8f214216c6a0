import pytest

from kernelwatch.suite import backward
from kernelwatch_runner.worker.inputs import find_buffers, runs_backward

torch = pytest.importorskip("torch")


def test_only_a_pass_through_an_earlier_graph_counts_as_backward():
    x = torch.ones(4, requires_grad=True)
    y = x.sin()
    calls = {
        "ours": backward(y, x),
        "the user's": lambda: y.backward(x.detach(), retain_graph=True),
        "forward, from a result of autograd": lambda: y.cos(),
        "both ways": lambda: x.cos().sum().backward(),
    }
    found = [name for name, one in calls.items() if runs_backward(one, find_buffers(one).values())]
    assert found == ["ours", "the user's"]
