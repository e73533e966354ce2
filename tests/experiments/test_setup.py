import pytest
import torch

from qiskit_qccnn import workflows


@pytest.mark.parametrize(
    ("settings", "takes_it"),
    [
        ({"epochs": 1}, False),
        ({"epochs": 5000, "encoding": "ry", "layers": 4}, False),  # long, but in small steps
        ({"epochs": 9, "size": 28, "kernel_size": 3, "stride": 1, "layers": 3}, True),
    ],
)
def test_a_gpu_is_taken_only_where_it_can_save_time(settings, takes_it, monkeypatch):
    def report(network, device):
        raise LookupError(device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.nn.Sequential, "to", report)
    with pytest.raises(LookupError, match="cuda" if takes_it else "cpu"):
        workflows.run(**settings)
