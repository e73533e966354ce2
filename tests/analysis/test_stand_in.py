import itertools

import pytest
import torch
from torch import nn

from qiskit_qccnn import (
    InputError,
    QuantumConv1d,
    QuantumConv2d,
    QuantumConv3d,
    QuantumLinear,
    reuploading_circuit,
)
from qiskit_qccnn.analysis import Response, classical_stand_in, response
from qiskit_qccnn.analysis.polynomials import PolynomialFits
from qiskit_qccnn.analysis.responses import outputs_for
from qiskit_qccnn.nn.placement import quantum_layers
from qiskit_qccnn.nn.windowed import Windowed


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: QuantumConv1d(2, 4, 2, dilation=2, bias=True), (2, 7)),
        (lambda: QuantumConv2d(2, 16, 2, 2, 1, groups=2, padding_mode="reflect"), (2, 5, 4)),
        (lambda: QuantumConv3d(1, 4, (1, 2, 2), (2, 1, 2)), (1, 3, 3, 4)),
        (lambda: QuantumLinear(3, 6, bias=True), (2, 3)),
    ],
)
def test_the_windows_are_those_that_give_the_outputs(make, shape):
    layer, images = make(), torch.randn(3, *shape)
    seen = response(layer, images)
    torch.testing.assert_close(
        outputs_for(layer, seen.windows.flatten(1, 2)), seen.outputs.flatten(1)
    )
    same = Windowed(layer, lambda windows: outputs_for(layer, windows.mT))
    torch.testing.assert_close(same(images), layer(images))


def test_the_strongest_windows_against_a_search():
    layer, images = QuantumConv2d(2, 8, 2, groups=2), torch.randn(6, 2, 4, 4)
    maps, seen = layer(images), response(layer, images)
    for channel, sign in (1, 1), (6, -1):
        best = []
        for image, own in zip(images, sign * maps[:, channel], strict=True):
            row, column = max(itertools.product(range(3), repeat=2), key=own.__getitem__)
            window = image[channel // 4, row : row + 2, column : column + 2].flatten()
            best.append((-own[row, column].item(), window.tolist()))
        expected = [window for _, window in sorted(best)[:3]]
        assert seen.strongest(channel, 3, lowest=sign < 0).tolist() == expected


def test_a_planted_polynomial_is_found():
    windows = torch.rand(1, 500, 1, 3) * 2 - 1
    x = (windows - windows.mean(1, keepdim=True))[0].unbind(-1)
    outputs = torch.stack([2 * x[0] * x[1] - x[2] + 1, x[0] - 3 * x[1] + x[2]])
    fits, columns = PolynomialFits(Response(windows, outputs), None), windows[:, :, 0].mT
    torch.testing.assert_close(fits.sparse(2)(columns)[0], outputs[0, :, 0])
    torch.testing.assert_close(fits.linear()(columns)[1], outputs[1, :, 0])
    assert (fits.sparse(0).size, fits.linear().size) == (2, 8)


def network(**options):
    layer = QuantumConv2d(1, 4, 2, stride=2, circuit=reuploading_circuit(4, **options))
    maps = nn.Sequential(layer, nn.Flatten(), nn.BatchNorm1d(16, momentum=None))
    maps(torch.rand(200, 1, 4, 4) * 2 - 1)  # so that the classes are about equally common
    return maps.append(nn.Dropout()).append(nn.Linear(16, 3, bias=False))


@pytest.mark.parametrize(
    ("options", "kind"),
    [({}, "the exact formula"), ({"encoding": "higher_order", "layers": 3, "scale": 0.1}, "polyn")],
)
def test_the_stand_in_is_the_smallest_that_keeps_the_predictions(options, kind):
    model, (training, validation, unseen) = network(**options), torch.rand(3, 300, 1, 4, 4) * 2 - 1
    found = classical_stand_in(model, training, validation)
    assert model.training
    assert found.chosen.name.startswith(kind)
    assert not quantum_layers(found.network)
    *smaller, chosen = found.trials
    assert all(trial.size <= chosen.size for trial in smaller)
    assert all(min(trial.validation, trial.training or 0) < 0.99 for trial in smaller)
    model.eval(), found.network.eval()

    def kept(images):
        return (model(images).argmax(1) == found.network(images).argmax(1)).double().mean().item()

    assert (kept(validation), kept(training)) == (chosen.validation, chosen.training)
    assert kept(unseen) > 0.95


def test_none_is_claimed_where_none_keeps_the_predictions():
    model = network(encoding="higher_order", layers=3, scale=6)
    found = classical_stand_in(model, *torch.rand(2, 30, 1, 4, 4) * 2 - 1, multilabel=True)
    assert (found.network, found.chosen) == (None, None)
    assert max(trial.validation for trial in found.trials) < 0.8


def test_bad_input():
    images = torch.rand(4, 1, 4, 4)
    with pytest.raises(InputError, match="no quantum layer"):
        classical_stand_in(nn.Flatten(), images, images)
    with pytest.raises(InputError, match="agreement"):
        classical_stand_in(network(), images, images, agreement=99)
    with pytest.raises(InputError, match="logits"):
        classical_stand_in(QuantumConv2d(1, 4, 2), images, images)
    with pytest.raises(InputError, match="one or more"):
        response(network(), images[:0])
