"""Drawing candidates: our backend beside `generate()` and CTranslate2, in one process.

python tests/benchmarks/sampling.py [--prompts 1 4] [--dtype float32]

The peers keep no log-probabilities, which would cost them more. CTranslate2 runs if installed.
"""

import argparse
import platform
import tempfile
from importlib.util import find_spec

import timing
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, MaxLengthCriteria

from daemon_eval import Model, Prompt, Request
from daemon_eval_plugins.backends.transformers import Transformers

PROMPT_TOKENS = 32


def transformers_peer(module, ids, arguments, compiled=False, **options):
    forward = module.forward
    if compiled:
        module.forward = torch.compile(forward, dynamic=False)

    def generate(**more):
        timing.generate(module, ids, arguments.candidates, arguments.tokens, **options, **more)

    # A few steps at the full cache size, to compile and warm up.
    generate(stopping_criteria=[MaxLengthCriteria(PROMPT_TOKENS + 4)])
    taken = timing.seconds(generate, arguments.repeats)
    module.forward = forward
    return taken


def ctranslate2_peers(prompts, arguments):
    import ctranslate2

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(arguments.model).convert(folder, force=True)
        for precision in ("float32", "int8"):
            generator = ctranslate2.Generator(
                folder, compute_type=precision, intra_threads=torch.get_num_threads()
            )

            def generate(tokens=arguments.tokens, generator=generator):
                results = generator.generate_batch(
                    prompts,
                    num_hypotheses=arguments.candidates,
                    sampling_topk=0,
                    min_length=tokens,
                    max_length=tokens,
                    include_prompt_in_result=False,
                )
                drawn = sum(len(ids) for each in results for ids in each.sequences_ids)
                assert drawn == len(prompts) * arguments.candidates * tokens

            generate(2)
            yield f"CTranslate2, {precision}", timing.seconds(generate, arguments.repeats)


def ours(backend, prompts, arguments):
    request = Request(arguments.tokens, arguments.candidates, stop_at_eos=False)
    backend.sample(prompts, Request(2))
    return timing.seconds(lambda: backend.sample(prompts, request), arguments.repeats)


def products_alone(backend, rows, arguments):
    """The model's linear layers and nothing else, which no sampler on them can beat."""
    calls, stepper = [], backend.network.start([[0]], rows, 1)
    layers = [layer for layer in backend.network.module.modules() if hasattr(layer, "product")]
    hooks = [each.register_forward_pre_hook(lambda *call: calls.append(call)) for each in layers]
    stepper.step(torch.zeros(rows, dtype=torch.long))
    for hook in hooks:
        hook.remove()
    return arguments.tokens * timing.seconds(lambda: [m.product(*x) for m, x in calls], 9)


def compare(module, tokenizer, ids, arguments):
    static = {"cache_implementation": "static"}
    yield (
        "generate(), static cache",
        transformers_peer(module, ids, arguments, disable_compile=True, **static),
    )
    if arguments.every_peer:
        yield "generate()", transformers_peer(module, ids, arguments)
        yield "generate(), compiled", transformers_peer(module, ids, arguments, True, **static)
    if find_spec("ctranslate2"):
        yield from ctranslate2_peers(
            [*map(tokenizer.convert_ids_to_tokens, ids.tolist())], arguments
        )
    prompts = [Prompt(str(n), text) for n, text in enumerate(tokenizer.batch_decode(ids))]
    for dtype in (arguments.dtype, "auto"):
        backend = Transformers(Model((module, tokenizer)), dtype=dtype, device="cpu")
        yield (
            f"daemon-eval, {dtype} ({backend.placement.precision})",
            ours(backend, prompts, arguments),
        )
        rows = len(ids) * arguments.candidates
        yield "  its matrix products alone", products_alone(backend, rows, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--prompts", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--candidates", type=int, default=25)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--every-peer", action="store_true", help="generate()'s slower set-ups too")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    module = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=arguments.dtype).eval()
    speech = tokenizer.encode(timing.speech()[:20_000], verbose=False)
    print(platform.machine(), torch.backends.cpu.get_cpu_capability(), torch.get_num_threads())
    for count in arguments.prompts:
        ids = torch.tensor(speech[: count * PROMPT_TOKENS]).view(count, PROMPT_TOKENS)
        tokens = count * arguments.candidates * arguments.tokens
        print(f"\n{count} × {arguments.candidates}, {PROMPT_TOKENS} + {arguments.tokens} tokens")
        for name, spent in compare(module, tokenizer, ids, arguments):
            print(f"{name:36} {tokens / spent:7.0f} tokens/s", flush=True)


if __name__ == "__main__":
    main()
