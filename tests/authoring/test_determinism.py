import random
from dataclasses import dataclass

import pytest

from daemon_eval import Backend, Continuation
from daemon_eval.authoring.conformance import check_backend, check_decoder


@pytest.mark.parametrize("seed", range(5))
def test_rounding_fails_no_backend_but_a_shared_generator_does(tiny_folder, seed):
    @dataclass
    class Rounding(Backend):
        def sample(self, prompts, request):
            """Alone, one draw in ten goes another way."""
            streams = [[request.stream(p, n) for n in range(request.count)] for p in prompts]
            return [
                [Continuation(f" {(s + (s % 10 == 0 and len(prompts) == 1)) % 97}") for s in own]
                for own in streams
            ]

    @dataclass
    class Shared(Backend):
        def sample(self, prompts, request):
            draw = random.Random(request.seed).randrange
            return [[Continuation(f" {draw(97)}") for _ in range(request.count)] for _ in prompts]

    check_backend(Rounding, model=tiny_folder, seed=seed)
    with pytest.raises(AssertionError, match="reversed"):
        check_backend(Shared, model=tiny_folder, seed=seed)


def test_a_decoder_that_gets_only_the_shortest_prompt_of_a_batch_wrong_fails(tiny_folder):
    def padded(prompts):
        is_padded = len(set(map(len, prompts))) > 1
        return [" b" if is_padded and not prompt else " a" for prompt in prompts]

    with pytest.raises(AssertionError, match="alone"):
        check_decoder(padded, model=tiny_folder)
