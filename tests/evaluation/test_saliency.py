import pytest
import torch
from torch import nn

from qiskit_qccnn import QuantumConv2d, get_backend
from qiskit_qccnn.data import Task
from qiskit_qccnn.evaluation.saliency import Mistake, grad_cam


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("frozen", [False, True])
def test_after_mean_pooling_it_is_the_class_activation_map(dims, frozen):
    conv, pool = [(nn.Conv2d, nn.AdaptiveAvgPool2d), (nn.Conv3d, nn.AdaptiveAvgPool3d)][dims - 2]
    body = nn.Sequential(conv(1, 3, 3), nn.ReLU(), conv(3, 5, 3), nn.Tanh())
    head = conv(5, 2, 1)  # A convolution of one place is no map.
    network = nn.Sequential(body.requires_grad_(not frozen), pool(1), head, nn.Flatten())
    images, directions = torch.randn(2, 1, *[8] * dims), torch.tensor([[1.0, -1], [-1, 1]])
    weights = directions @ head.weight.flatten(1)
    expected = torch.einsum("nc,nc...->n...", weights, body(images)).relu() / 4**dims
    torch.testing.assert_close(grad_cam(network, images, directions), expected)


def test_filters_are_explained_without_shots_and_stay_where_they_were():
    layer = QuantumConv2d(1, 4, 2, stride=2)
    network = nn.Sequential(layer, nn.Flatten(), nn.Linear(16, 2))
    images, directions = torch.randn(2, 1, 4, 4), torch.tensor([[1.0, -1], [-1, 1]])
    exact = grad_cam(network, images, directions)
    layer.backend = backend = get_backend("aer_simulator", shots=4)
    assert exact.any()
    assert (grad_cam(network, images, directions) == exact).all()
    assert (layer.backend, backend.usage.jobs) == (backend, 0)
    with pytest.raises(ValueError, match="no convolution"):
        grad_cam(network[1:], images, directions)


def test_a_network_that_detaches_its_maps_gets_a_message():
    class Detach(nn.Module):
        def forward(self, input):
            return input.detach().flatten(1)

    network = nn.Sequential(nn.Conv2d(1, 1, 3), Detach(), nn.Linear(4, 2))
    with pytest.raises(ValueError, match="No gradient reaches"):
        grad_cam(network, torch.randn(1, 1, 4, 4), torch.ones(1, 2))


def test_a_mistake_is_the_answer_against_the_truth():
    logits, classes = torch.tensor([-3.0, 1, 0]), ("a", "b", "c")
    one = Mistake.of(logits, torch.tensor(2), Task(classes=classes))
    assert (one.truth, one.answer, one.direction.tolist()) == ("c", "b", [0, 1, -1])
    several = Mistake.of(logits, torch.tensor([1.0, 0, 0]), Task(classes=classes, multilabel=True))
    assert (several.truth, several.answer, several.direction.tolist()) == ("a", "no a", [-1, 0, 0])
    assert several.probability == pytest.approx(0.9526, abs=1e-4)
