import os
import socket

import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def with_triton():
    """Make a call on the Triton kernels: on the GPU, or under the interpreter where there is none."""
    pytest.importorskip("triton")
    from tests.support import interpreter

    def call(function, *arguments, **options):
        if torch.cuda.is_available():
            return function(*arguments, **options, device="cuda")
        with pytest.MonkeyPatch.context() as monkeypatch:
            interpreter.patch(monkeypatch)
            monkeypatch.setattr("tasep_torch.core.devices.runs_on_triton", lambda device: True)
            return function(*arguments, **options, device="cpu")

    return call


@pytest.fixture(params=["numba", "triton"])
def on_each_back_end(request):
    if request.param == "triton":
        return request.getfixturevalue("with_triton")
    return lambda function, *arguments, **options: function(*arguments, **options, device="cpu")


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
