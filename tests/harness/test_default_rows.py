from dataclasses import dataclass

import pytest

import daemon_eval
import tiny
from daemon_eval import UserError
from daemon_eval.harness.running import load_run
from daemon_eval_plugins.backends.transformers import Transformers

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


@pytest.fixture
def chatting(small, tmp_path):
    tiny.model("llama").save_pretrained(tmp_path)
    tiny.tokenizer(chat_template=TEMPLATE).save_pretrained(tmp_path)
    pairs = list(zip(tiny.documents(24, 5), tiny.documents(24, 5, seed=1), strict=True))
    del small["decoders"], small["constraints"]
    return small | {"model": str(tmp_path), "data": pairs}


@dataclass
class TopPOnly(Transformers):
    def check_request(self, request):
        if request.min_p or request.top_k:
            raise UserError("It has only top-p.")


def names(settings):
    return [system.name for system in load_run(settings).systems]


@pytest.mark.filterwarnings("ignore:model-card")
def test_a_chat_has_default_rows_of_its_own(chatting):
    assert names(chatting) == ["greedy", "model-card", "llama-cpp", "min-p", "daemon"]
    assert names(chatting | {"decoders": ["eta", "default"]})[:3] == ["eta", "greedy", "model-card"]
    assert names(chatting | {"chat": False}) == ["greedy", "top-k", "nucleus", "daemon"]


@pytest.mark.filterwarnings("ignore:model-card")
def test_a_default_row_that_cannot_run_is_left_out_but_a_named_one_is_refused(chatting):
    chatting["backend"] = TopPOnly
    found = daemon_eval.run(**chatting)
    assert [row.name for row in found.rows] == ["reference", "greedy", "model-card", "nucleus"]
    assert "The default row min-p is left out: It has only top-p." in found.notes
    with pytest.raises(UserError, match="only top-p"):
        load_run(chatting | {"decoders": ["min-p"]})
