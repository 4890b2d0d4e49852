import pytest

from daemon_eval_plugins.backends.transformers import Transformers


class Calls(list):
    stop_at = None


@pytest.fixture
def sampled(monkeypatch):
    """The backend's sampling calls. It is interrupted at call number `stop_at`."""
    calls, sample = Calls(), Transformers.sample

    def counted(self, prompts, request):
        if len(calls) == calls.stop_at:
            raise KeyboardInterrupt
        calls.append(request)
        return sample(self, prompts, request)

    monkeypatch.setattr(Transformers, "sample", counted)
    return calls
