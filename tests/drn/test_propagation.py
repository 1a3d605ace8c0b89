import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from drnflow.drn import DRN, DRNLayer, kernel_sums, propagate
from drnflow.errors import InputError
from tests.drn.oracles import by_enumeration, centres, in_logarithms, random_arguments

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-10}
WEIGHTS = st.sampled_from([-1e3, -300, -40, -1, 0, 0.5, 30, 90, 700, 4e3, 3e4, 1e5])


def gradients(result, arguments):
    probe = torch.arange(result.numel(), dtype=torch.float64).sin().view(result.shape)
    return torch.autograd.grad((result * probe).sum(), arguments)


def cast(arguments, dtype):
    return [argument.detach().to(dtype).requires_grad_() for argument in arguments]


def assert_near(actual, expected, tolerance):
    assert_close(
        actual.double(), expected, rtol=0, atol=tolerance * (1 + expected.abs().max().item())
    )


def point_masses(bins_with_mass, dtype):
    return torch.eye(100, dtype=dtype)[None, bins_with_mass]


def no_bias(dtype):
    return [torch.zeros(1, dtype=dtype)] * 4


@pytest.mark.parametrize("empty", [0, 0.5])
def test_values_and_gradients_match_a_sum_over_joint_states(empty):
    arguments = random_arguments(0, [[3, -8, 40], [-20, 0, 9]], bins=5, empty=empty)
    actual, expected = propagate(*arguments), by_enumeration(*arguments)
    assert_close(actual, expected, rtol=1e-12, atol=0)
    assert_close(gradients(actual, arguments), gradients(expected, arguments))


@pytest.mark.parametrize(("bins", "empty"), [(None, 0), (4, 0), (9, 0), (None, 0.4)])
def test_gradcheck(bins, empty):
    arguments = random_arguments(1, [[3, -2], [0, 5]], bins=6, batch=2, empty=empty)
    assert torch.autograd.gradcheck(lambda *values: propagate(*values, bins=bins), arguments)


@DTYPES
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    seed=st.integers(0, 999),
    weight=st.lists(st.lists(WEIGHTS, min_size=3, max_size=3), min_size=1, max_size=2),
    empty=st.sampled_from([0, 0.5, 0.9, 1]),
    bins=st.sampled_from([7, 24]),
)
def test_extreme_weights_and_empty_bins_are_exact(dtype, seed, weight, empty, bins):
    arguments = cast(random_arguments(seed, weight, bins=24, empty=empty), dtype)
    wide = cast(arguments, torch.float64)
    expected = in_logarithms(wide[0].log(), *wide[1:], bins=bins).exp()
    with torch.no_grad():
        assert_near(propagate(*arguments, bins=bins), expected, TOLERANCE[dtype])
    actual = propagate(*arguments, bins=bins)
    assert actual.dtype == dtype
    assert_near(actual, expected, TOLERANCE[dtype])
    found, wanted = gradients(actual, arguments), gradients(expected, wide)
    assert all(gradient.isfinite().all() for gradient in found)
    filled = wide[0] > 0  # elsewhere the oracle takes the logarithm of zero
    assert_near(found[0][filled], wanted[0][filled], TOLERANCE[dtype])
    for gradient, oracle in zip(found[1:], wanted[1:], strict=True):
        assert_near(gradient, oracle, TOLERANCE[dtype])


@DTYPES
@pytest.mark.parametrize("weight", [1e3, 1e5])
def test_two_point_masses_give_one_peak_between_them(dtype, weight):
    weights = torch.full((1, 2), weight, dtype=dtype)
    result = propagate(point_masses([20, 80], dtype), weights, *no_bias(dtype))[0, 0]
    s = centres(100)
    assert_near(result, (-2 * weight * (s - s[50]) ** 2).softmax(0), TOLERANCE[dtype])


@DTYPES
def test_an_empty_bin_has_a_slope_on_an_output_that_underflows(dtype):
    pmfs = point_masses([20], dtype).requires_grad_()
    result = propagate(pmfs, torch.tensor([[1e5]], dtype=dtype), *no_bias(dtype))[0, 0, 90]
    assert result == 0
    (slope,) = torch.autograd.grad(result, pmfs)
    assert slope[0, 0, 90].item() == pytest.approx(1, rel=1e-3)  # the layer is near the identity


@DTYPES
def test_a_gradient_beyond_the_float_range_is_huge_finite_and_of_the_right_sign(dtype):
    pmfs = point_masses([20, 80], dtype).requires_grad_()
    result = propagate(pmfs, torch.full((1, 2), 1e5, dtype=dtype), *no_bias(dtype))
    (slope,) = torch.autograd.grad(result[0, 0, 70], pmfs)
    assert slope.isfinite().all()
    assert slope[0, 0, 60] > 1e38  # mass here would move the peak to bin 70


def test_working_in_small_blocks_changes_nothing(monkeypatch):
    arguments = random_arguments(2, [[1e5, -1e3, 5], [50, 2e4, 0]], bins=20, empty=0.8)
    whole = propagate(*arguments)
    expected = gradients(whole, arguments)
    monkeypatch.setattr(kernel_sums, "_BLOCK", 100)
    in_blocks = propagate(*arguments)
    assert_close(in_blocks, whole)
    assert_close(gradients(in_blocks, arguments), expected)


@DTYPES
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("sharpness", [1, 300])
def test_a_deep_network_keeps_the_tails_of_its_hidden_nodes(dtype, log, sharpness):
    network = DRN(2, (3, 2), 2, hidden_bins=12, seed=1).to(dtype)
    for layer in network.layers:
        layer.weight.data *= sharpness
    pmfs = random_arguments(3, [[0, 0]], bins=20, empty=0.9)[0].detach().to(dtype)
    wide = [cast(layer.parameters(), torch.float64) for layer in network.layers]
    expected = pmfs.double().log()
    for parameters, bins in zip(wide, [12, 12, 20], strict=True):
        expected = in_logarithms(expected, *parameters, bins=bins)
    actual, expected = network(pmfs, log=log), expected if log else expected.exp()
    assert_near(actual, expected, 10 * TOLERANCE[dtype])
    found = gradients(actual, list(network.parameters()))
    wanted = gradients(expected, [parameter for layer in wide for parameter in layer])
    for gradient, oracle in zip(found, wanted, strict=True):
        assert_near(gradient, oracle, 10 * TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("hidden", "count"), [((), 5), ((3,) * 4, 85), ((8,) * 4, 340), ((10,) * 5, 624)]
)
def test_parameter_counts_are_the_papers(hidden, count):
    assert sum(parameter.numel() for parameter in DRN(1, hidden).parameters()) == count


def test_a_layer_takes_an_empty_batch():
    result = DRNLayer(2, 3, bins=4)(torch.empty(0, 2, 9))
    assert result.shape == (0, 3, 4)
    result.sum().backward()


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (0, torch.ones(2, 5), r"shape \(2, 5\)"),
        (0, torch.ones(1, 2, 5, dtype=torch.long), "float32 or float64"),
        (0, torch.zeros(1, 2, 5), r"pmfs\[0, 0\] sums to 0"),
        (0, torch.full((1, 2, 5), torch.nan), "sums to nan"),
        (1, torch.ones(2, 1), "have 2 inputs"),
        (4, torch.ones(1, 1), r"the shape \(1,\)"),
    ],
)
def test_bad_arguments_are_named(place, value, message):
    arguments = random_arguments(0, [[1, 1]], bins=5)
    arguments[place] = value
    with pytest.raises(InputError, match=message):
        propagate(*arguments)
