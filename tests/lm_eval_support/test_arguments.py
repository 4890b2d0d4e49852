"""A task's own generation arguments become a stack of rules."""

import pytest

pytest.importorskip("lm_eval")

from daemon_eval import UserError
from daemon_eval.lm_eval.arguments import task_decoder


def test_a_tasks_settings_stack_and_a_greedy_task_keeps_only_its_penalties():
    task = {"top_k": 20, "typical_p": 0.9, "top_p": 1.0, "repetition_penalty": 1.1, "until": []}
    sampled = task_decoder({**task, "do_sample": True, "temperature": 0.7})
    assert sampled == "sample:top-k=20,typical=0.9,repetition-penalty=1.1,temperature=0.7"
    greedy = task_decoder({**task, "do_sample": False})
    assert greedy == "sample:repetition-penalty=1.1,temperature=0.0"
    assert task_decoder({"do_sample": False, "top_k": 20}) == "greedy"
    with pytest.raises(UserError, match="task's num_beams"):
        task_decoder({**task, "do_sample": True, "num_beams": 2})
