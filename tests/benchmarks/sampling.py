"""Time the drawing of candidates by our backend, `generate()` and CTranslate2, in one process.

python tests/benchmarks/sampling.py [--prompts 1 4] [--dtype float32] [--every-peer]

The peers keep no log-probabilities, which would cost them more. CTranslate2 runs if it is
installed.
"""

import platform
import tempfile
from functools import partial
from importlib.util import find_spec

import common
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, MaxLengthCriteria

from daemon_eval import Model, Request
from daemon_eval_plugins.backends.transformers import Transformers


def time_generate(module, ids, arguments, compiled=False, **options):
    forward = module.forward
    if compiled:
        module.forward = torch.compile(forward, dynamic=False)
    draw = partial(common.generate, module, ids, arguments.candidates, arguments.tokens, **options)
    # A few steps with a cache of the full size compile the model and warm it up.
    draw(stopping_criteria=[MaxLengthCriteria(common.PROMPT_TOKENS + 4)])
    seconds = common.seconds(draw, repeats=arguments.repeats)
    module.forward = forward
    return seconds


def time_ctranslate2(prompts, arguments):
    """Yield a name and the seconds for each precision. Each prompt is a list of tokens."""
    import ctranslate2

    def draw(generator, tokens):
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

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(arguments.model).convert(folder, force=True)
        for precision in ("float32", "int8"):
            generator = ctranslate2.Generator(
                folder, compute_type=precision, intra_threads=torch.get_num_threads()
            )
            draw(generator, 2)
            seconds = common.seconds(draw, generator, arguments.tokens, repeats=arguments.repeats)
            yield f"CTranslate2, {precision}", seconds


def time_backend(backend, prompts, arguments):
    request = Request(arguments.tokens, arguments.candidates, stop_at_eos=False)
    backend.sample(prompts, Request(2))
    return common.seconds(backend.sample, prompts, request, repeats=arguments.repeats)


def time_matrix_products(backend, rows, arguments):
    """Time the model's linear layers alone. No sampler that uses them can be faster."""
    calls, stepper = [], backend.runner.start([[0]], rows, 1)
    layers = [layer for layer in backend.runner.module.modules() if hasattr(layer, "product")]
    hooks = [each.register_forward_pre_hook(lambda *call: calls.append(call)) for each in layers]
    stepper.step(torch.zeros(rows, dtype=torch.long))
    for hook in hooks:
        hook.remove()
    assert calls, "The backend has replaced none of this model's linear layers."
    step = common.seconds(lambda: [layer.product(*inputs) for layer, inputs in calls], repeats=9)
    return arguments.tokens * step


def compare(module, tokenizer, ids, arguments):
    """Yield each sampler's name and seconds."""
    peer = partial(time_generate, module, ids, arguments)
    yield "generate(), static cache", peer(cache_implementation="static", disable_compile=True)
    if arguments.every_peer:
        yield "generate()", peer()
        yield "generate(), compiled", peer(cache_implementation="static", compiled=True)
    if find_spec("ctranslate2"):
        tokens = [tokenizer.convert_ids_to_tokens(row) for row in ids.tolist()]
        yield from time_ctranslate2(tokens, arguments)
    else:
        print("CTranslate2 is skipped, since it is not installed.")
    prompts, rows = common.as_prompts(tokenizer, ids), len(ids) * arguments.candidates
    for dtype in (arguments.dtype, "auto"):
        backend = Transformers(Model((module, tokenizer)), dtype=dtype, device="cpu")
        name = f"daemon-eval, {dtype} ({backend.placement.precision})"
        yield name, time_backend(backend, prompts, arguments)
        yield "  its matrix products alone", time_matrix_products(backend, rows, arguments)


def main():
    parser = common.new_parser(__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--prompts", type=int, nargs="+", default=common.size([1, 4], tiny=[2]))
    parser.add_argument("--candidates", type=int, default=common.size(25, tiny=2))
    parser.add_argument("--tokens", type=int, default=common.size(128, tiny=4))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument(
        "--every-peer", action="store_true", default=common.TINY, help="slower set-ups too"
    )
    arguments = parser.parse_args()

    print(platform.machine(), torch.backends.cpu.get_cpu_capability(), torch.get_num_threads())
    with common.working_folder():
        tokenizer = AutoTokenizer.from_pretrained(arguments.model)
        module = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=arguments.dtype).eval()
        for count in arguments.prompts:
            ids = common.speech_ids(tokenizer, count)
            tokens = count * arguments.candidates * arguments.tokens
            print(f"\n{count} × {arguments.candidates}, {ids.shape[1]} + {arguments.tokens} tokens")
            for name, seconds in compare(module, tokenizer, ids, arguments):
                print(f"{name:36} {tokens / seconds:7.0f} tokens/s", flush=True)


if __name__ == "__main__":
    main()
