"""`linear` against float64, in shapes that leave every kind of remainder."""

import pytest
import torch

from holue_kernels import linear, products


def exact(inputs, weights, bias):
    return inputs.double() @ weights.double().T + (0 if bias is None else bias.double())


@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("rows", [0, 1, 40, 64, 1400])
@pytest.mark.parametrize("outputs", [0, 1, 5, 128, 300, 1030])
def test_any_shape_gives_the_product(rows, outputs, biased):
    torch.manual_seed(rows + outputs)
    inputs, table = torch.randn(rows, 48), torch.randn(outputs, 49)
    weights, bias = table[:, :-1], table[:, -1] if biased else None  # neither is contiguous
    found = linear(inputs, weights, bias)
    torch.testing.assert_close(found.double(), exact(inputs, weights, bias), atol=3e-5, rtol=0)


@pytest.mark.parametrize("d", [64, 129, 384, 1000])
def test_a_triangle_loses_nothing_but_its_zeros(d):
    torch.manual_seed(d)
    inputs, weights, bias = torch.randn(330, d), torch.randn(d, d).tril(), torch.randn(d)
    found = linear(inputs, weights, bias, lower=True)
    torch.testing.assert_close(found.double(), exact(inputs, weights, bias), atol=3e-4, rtol=0)


def test_weights_that_are_being_trained_get_their_gradient():
    weights = torch.ones(3, 16, requires_grad=True)
    linear(torch.ones(100, 16), weights).sum().backward()
    assert weights.grad.eq(100).all()


def test_batches_and_galleries_of_all_sizes_need_few_tiles(monkeypatch):
    """oneDNN keeps most of a megabyte for each."""
    shapes = set()

    def record(inputs, weights):
        shapes.add((len(inputs), len(weights)))
        return inputs.new_empty(len(inputs), len(weights))

    monkeypatch.setattr(products, "_HAS_ONEDNN", True)
    monkeypatch.setattr(products, "_product", record)
    for size in range(1, 3000, 7):
        linear(torch.zeros(size % 1400, 1), torch.zeros(size, 1))
    assert 20 < len(shapes) <= 33
