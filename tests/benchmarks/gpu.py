"""Time the drawing of candidates on a GPU, beside a compiled `generate()`. Nothing is downloaded.

python tests/benchmarks/gpu.py [--shape llama-1b] [--dtype float16] [--variants] [--no-peer]

With --tiny it takes every shape and the variants, and it uses the CPU if there is no GPU.
"""

import copy
import itertools
import os
import statistics
import string
import tempfile
from dataclasses import replace

import common
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from daemon_eval import Model, Request
from daemon_eval.runtime.context import RunContext
from daemon_eval_plugins.backends.transformers import Transformers
from daemon_eval_plugins.decoders.daemon.tilt import FeatureTilt, unweighted

SHAPES = {
    "gpt2-xl": transformers.GPT2Config(
        n_embd=common.size(1600, tiny=64),
        n_layer=common.size(48, tiny=2),
        n_head=common.size(25, tiny=2),
    ),
    "llama-1b": transformers.LlamaConfig(
        vocab_size=common.size(128_256, tiny=1000),
        hidden_size=common.size(2048, tiny=128),
        intermediate_size=common.size(8192, tiny=128),
        num_hidden_layers=common.size(16, tiny=2),
        num_attention_heads=common.size(32, tiny=4),
        num_key_value_heads=common.size(8, tiny=2),
        tie_word_embeddings=True,
    ),
    "gemma-1b": transformers.Gemma3TextConfig(
        vocab_size=common.size(262_144, tiny=1000),
        hidden_size=common.size(1152, tiny=64),
        intermediate_size=common.size(6912, tiny=64),
        num_hidden_layers=common.size(26, tiny=2),
        num_attention_heads=4,
        num_key_value_heads=1,
        head_dim=common.size(256, tiny=16),
        sliding_window=512,
    ),
}
LLAMA_CPP = {"order": "llama.cpp", "top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}
VARIANTS = {
    "stopping at EOS": {"stop_at_eos": True},
    "nucleus": {"top_p": 0.95},
    "llama-cpp": LLAMA_CPP,
    "stacked": {
        **LLAMA_CPP,
        "repetition_penalty": 1.1,
        "presence_penalty": 0.5,
        "dry": 0.8,
        "xtc": 0.5,
    },
}
HAS_GPU = torch.cuda.is_available()
SKIPPED_ON_A_CPU = (
    "There is no GPU, so this skips the CUDA graphs, the Triton kernels, the compiling of "
    "generate() and the peak memory."
)


def made_up_tokenizer(size):
    spellings = itertools.islice(itertools.product(string.ascii_lowercase, repeat=4), size)
    words = {"Ġ" + "".join(letters): n for n, letters in enumerate(spellings)}
    inner = Tokenizer(models.WordLevel(words, unk_token="Ġaaaa"))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner)


def calibrated(model, request):
    """Return the tilt of a default `daemon` fit, with small random weights."""
    context, terms = RunContext(model, request), []
    for name in ("confidence", "token-bias", "low-rank-map", "seen", "topic"):
        feature, counts = context.feature(name), torch.rand(model.config.vocab_size)
        term = unweighted(feature, feature.fit_tables(counts, context), context)
        terms.append(replace(term, weights=1e-4 * torch.randn_like(term.weights)))
    return FeatureTilt(terms)


def report(name, repeats, draw, *arguments):
    """Time `draw`, which returns the number of tokens that it drew. Its first call warms it up."""
    synchronize = torch.get_device_module("cuda" if HAS_GPU else "cpu").synchronize

    def draw_and_wait():
        tokens = draw(*arguments)
        synchronize()
        return tokens

    synchronize()
    calls = [common.timed(draw_and_wait) for _ in range(1 + repeats)]
    tokens, (first, *later) = zip(*calls, strict=True)
    median = statistics.median(later)
    print(
        f"{name:36} {tokens[-1] / median:7.0f} tokens/s {median:6.3f} s "
        f"({min(later):.3f} to {max(later):.3f}), warm-up {first - median:5.1f} s",
        flush=True,
    )


def draw_with_backend(backend, prompts, request):
    return sum(c.generated_tokens for group in backend.sample(prompts, request) for c in group)


def draw_with_generate(module, ids, request):
    """Keep no log-probabilities, which would cost it more. A static cache makes it compile."""
    shape = (request.count, request.max_new_tokens)
    return common.generate(module, ids, *shape, cache_implementation="static").numel()


def compare(config, arguments):
    device = "cuda" if HAS_GPU else "cpu"
    torch.manual_seed(0)
    with torch.device(device):
        module = transformers.AutoModelForCausalLM.from_config(config, dtype=arguments.dtype).eval()
        ids = torch.randint(config.vocab_size, (max(arguments.prompts), common.PROMPT_TOKENS))
    tokenizer = made_up_tokenizer(config.vocab_size)
    prompts = common.as_prompts(tokenizer, ids)
    request = Request(arguments.tokens, arguments.candidates, stop_at_eos=False)

    backend = Transformers(Model((module, tokenizer)), dtype=arguments.dtype)
    variants = {"": {}}
    if arguments.variants:
        variants |= {**VARIANTS, "calibrated": {"tilt": calibrated(backend.model, request)}}
    for count in arguments.prompts:
        for variant, changes in variants.items():
            name = f"{count} × {request.count} daemon-eval {variant}"
            varied = replace(request, **changes)
            report(name, arguments.repeats, draw_with_backend, backend, prompts[:count], varied)
    print(f"captured: {backend.runner.graphs is not None}")
    if HAS_GPU:
        print(f"peak memory: {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")
    for count in [] if arguments.no_peer else arguments.prompts:
        torch.cuda.empty_cache()
        torch.compiler.reset()
        name, peer = f"{count} × {request.count} generate()", copy.deepcopy(module)
        report(name, arguments.repeats, draw_with_generate, peer, ids[:count], request)
        del peer  # Its cache must be freed before the next one is made.


def main():
    parser = common.new_parser(__doc__)
    parser.add_argument("--shape", choices=SHAPES, default=common.size("gpt2-xl", tiny=None))
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--prompts", type=int, nargs="+", default=common.size([20, 1], tiny=[2, 1]))
    parser.add_argument("--candidates", type=int, default=common.size(25, tiny=2))
    parser.add_argument("--tokens", type=int, default=common.size(256, tiny=4))
    parser.add_argument("--repeats", type=int, default=common.size(3, tiny=1))
    parser.add_argument(
        "--variants",
        action="store_true",
        default=common.TINY,
        help="with EOS, stacks and a tilt too",
    )
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    if not (HAS_GPU or common.TINY):
        parser.error("There is no GPU. Only --tiny runs without one.")

    print(torch.cuda.get_device_name() if HAS_GPU else SKIPPED_ON_A_CPU)
    print(torch.__version__, transformers.__version__, arguments)
    # The compilers' caches start empty, so that the warm-ups are those of a first run.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        for shape in [arguments.shape] if arguments.shape else SHAPES:
            print(shape)
            compare(SHAPES[shape], arguments)


if __name__ == "__main__":
    main()
