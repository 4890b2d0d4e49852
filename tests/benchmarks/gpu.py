"""Drawing candidates on a GPU, beside a compiled `generate()`. It downloads nothing.

python tests/benchmarks/gpu.py [--shape llama-1b] [--dtype float16] [--no-peer]
"""

import argparse
import copy
import itertools
import os
import statistics
import string
import tempfile
from dataclasses import replace

import timing
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from daemon_eval import Model, Prompt, Request
from daemon_eval_plugins.backends.transformers import Transformers

PROMPT_TOKENS = 32
SHAPES = {
    "gpt2-xl": transformers.GPT2Config(n_embd=1600, n_layer=48, n_head=25),
    "llama-1b": transformers.LlamaConfig(
        vocab_size=128_256,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
    ),
}
VARIANTS = {"stopping at EOS": {"stop_at_eos": True}, "nucleus": {"top_p": 0.95}}


def made_up_tokenizer(size):
    spellings = itertools.islice(itertools.product(string.ascii_lowercase, repeat=4), size)
    words = {"Ġ" + "".join(letters): n for n, letters in enumerate(spellings)}
    inner = Tokenizer(models.WordLevel(words, unk_token="Ġaaaa"))
    inner.pre_tokenizer, inner.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner)


def seconds(work):
    torch.cuda.synchronize()
    return timing.seconds(lambda: (work(), torch.cuda.synchronize()))


def report(name, work, repeats):
    """`work` returns the number of tokens that it drew."""
    tokens = []
    first, *later = (seconds(lambda: tokens.append(work())) for _ in range(1 + repeats))
    median = statistics.median(later)
    print(
        f"{name:36} {tokens[-1] / median:7.0f} tokens/s {median:6.3f} s "
        f"({min(later):.3f} to {max(later):.3f}), warm-up {first - median:5.1f} s",
        flush=True,
    )


def ours(backend, prompts, request):
    def work():
        return sum(c.generated_tokens for group in backend.sample(prompts, request) for c in group)

    return work


def peer(module, ids, request):
    """With no log-probabilities, which would cost it more. A static cache makes it compile."""
    torch.compiler.reset()
    module = copy.deepcopy(module)

    def work():
        shape = (request.count, request.max_new_tokens)
        return timing.generate(module, ids, *shape, cache_implementation="static").numel()

    return work


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="gpt2-xl")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--prompts", type=int, nargs="+", default=[20, 1])
    parser.add_argument("--candidates", type=int, default=25)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--variants", action="store_true", help="with EOS, and with truncation")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    config = SHAPES[arguments.shape]
    with torch.device("cuda"):
        module = transformers.AutoModelForCausalLM.from_config(config, dtype=arguments.dtype).eval()
    tokenizer = made_up_tokenizer(config.vocab_size)
    request = Request(arguments.tokens, arguments.candidates, stop_at_eos=False)
    ids = torch.randint(config.vocab_size, (max(arguments.prompts), PROMPT_TOKENS), device="cuda")
    prompts = [Prompt(str(n), text) for n, text in enumerate(tokenizer.batch_decode(ids))]
    print(torch.cuda.get_device_name(), torch.__version__, transformers.__version__, arguments)

    backend = Transformers(Model((module, tokenizer)), dtype=arguments.dtype)
    for count in arguments.prompts:
        for name, changes in {"": {}, **(VARIANTS if arguments.variants else {})}.items():
            work = ours(backend, prompts[:count], replace(request, **changes))
            report(f"{count} × {request.count} daemon-eval {name}", work, arguments.repeats)
    print(f"captured: {backend.network.graphs is not None}")
    print(f"peak memory: {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")
    for count in [] if arguments.no_peer else arguments.prompts:
        torch.cuda.empty_cache()
        name = f"{count} × {request.count} generate()"
        report(name, peer(module, ids[:count], request), arguments.repeats)


if __name__ == "__main__":
    # Empty compiler caches, so that the warm-ups are those of a first run.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
        main()
