"""Time the work that people bring, beside `generate()` and llama-server.

python tests/benchmarks/workloads.py FOLDER [chat] [llama-server] [gemma] [table]

FOLDER holds dolly.jsonl. Every text runs to the limit, so that each side writes as many tokens.
`generate()` takes all the prompts in one batch, and keeps no log-probabilities.
"""

import json
import subprocess
import tempfile
import urllib.request
from dataclasses import replace
from functools import partial
from pathlib import Path

import common
import torch
import transformers
from accuracy import dolly_rows
from gpu import made_up_tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, RepetitionPenaltyLogitsProcessor

import daemon_eval
import llama
from daemon_eval import Model, Prompt, Request
from daemon_eval_plugins.backends.openai.body import ANY_TEXT
from daemon_eval_plugins.backends.transformers import Transformers

CHATS, TOKENS, MOST_WORDS = common.size((64, 48, 80), tiny=(4, 4, 80))
TABLE_PROMPTS, TABLE_PROMPT_TOKENS = common.size((128, 300), tiny=(4, 12))
GEMMA_270M = transformers.Gemma3TextConfig(
    vocab_size=common.size(262_144, tiny=1000),
    hidden_size=common.size(640, tiny=64),
    intermediate_size=common.size(2048, tiny=64),
    num_hidden_layers=common.size(18, tiny=6),
    num_attention_heads=4,
    num_key_value_heads=1,
    head_dim=common.size(256, tiny=16),
    sliding_window=512,
)
SAMPLERS = [
    *("greedy", "sample", "sample:temperature=0.7", "top-k", "nucleus", "typical", "min-p", "eta"),
    *("epsilon", "sample:top-n-sigma=1", "sample:top-p=0.9,repetition-penalty=1.1", "llama-cpp"),
]


def show(name, seconds):
    print(f"{name:44} {seconds:6.1f} s", flush=True)


def time_backend(name, backend, prompts, request):
    """Warm up on other prompts, so that the timed ones have not been read before."""
    backend.sample([Prompt("", "Hello")], replace(request, max_new_tokens=2))
    seconds = common.seconds(backend.sample, prompts, request)
    show(f"{name} ({backend.placement.precision})", seconds)


def time_generate(name, module, inputs, dtypes, **options):
    options |= {"do_sample": True, "top_k": 0, "pad_token_id": 0}
    for dtype in dtypes:
        generate = partial(module.to(getattr(torch, dtype)).generate, **options)
        generate(**{key: x[:1, -4:] for key, x in inputs.items()}, max_new_tokens=2)
        seconds = common.seconds(generate, **inputs, min_new_tokens=TOKENS, max_new_tokens=TOKENS)
        show(f"{name} ({dtype})", seconds)


def chat_prompts(folder):
    """Return prompts of mixed length: Dolly's instructions, each with any passage."""
    rows = dolly_rows(folder, "dolly.jsonl")
    texts = [f"{row.get('context', '')}\n\n{row['instruction']}".strip() for row in rows]
    return [Prompt(text, text) for text in texts if len(text.split()) <= MOST_WORDS][:CHATS]


def chat_inputs(prompts):
    tokenizer = AutoTokenizer.from_pretrained(common.SMOLLM2, padding_side="left")
    chats = [[{"role": "user", "content": prompt.text}] for prompt in prompts]
    return tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )


def chat(arguments):
    prompts, request = chat_prompts(arguments.folder), Request(TOKENS, stop_at_eos=False, chat=True)
    penalty = partial(RepetitionPenaltyLogitsProcessor, 1.1)
    for name, processors in {"daemon-eval": (), "with a processor": (penalty,)}.items():
        backend = Transformers(Model(common.SMOLLM2))
        time_backend(name, backend, prompts, replace(request, processors=processors))
    module = AutoModelForCausalLM.from_pretrained(common.SMOLLM2)
    time_generate("generate()", module, chat_inputs(prompts), arguments.peer_dtypes)


def llama_server(arguments):
    """Send the chat prompts in one request, to a server that has a slot for each."""
    if not llama.PROGRAM:
        print("llama-server is skipped, since it is not on the PATH.")
        return
    prompts, backend = chat_prompts(arguments.folder), Transformers(Model(common.SMOLLM2))
    time_backend("daemon-eval", backend, prompts, Request(TOKENS, stop_at_eos=False, chat=True))
    inputs = chat_inputs(prompts)
    rows = zip(inputs.input_ids, inputs.attention_mask.bool(), strict=True)
    ids = [row[is_token].tolist() for row, is_token in rows]
    kind = {"bfloat16": "BF16", "float16": "F16", "float32": "F32"}[backend.placement.precision]
    room = len(ids) * (max(map(len, ids)) + TOKENS)
    flags = ["--threads", torch.get_num_threads(), "--parallel", len(ids), "--ctx-size", room]

    def complete(url, ids, tokens):
        body = {"prompt": ids, "n_predict": tokens, "ignore_eos": True, "samplers": ["temperature"]}
        address = url.removesuffix("v1") + "completion"
        with urllib.request.urlopen(address, json.dumps(body | ANY_TEXT).encode()) as response:
            assert [each["tokens_predicted"] for each in json.load(response)] == [tokens] * len(ids)

    with tempfile.TemporaryDirectory() as folder:
        wide, file = llama.convert(common.SMOLLM2, Path(folder, "a.gguf")), Path(folder, "b.gguf")
        subprocess.run(["llama-quantize", wide, file, kind], check=True, capture_output=True)
        with llama.serving(file, *flags) as url:
            complete(url, [ids[0][-4:]] * 2, 2)
            show(f"llama-server ({kind})", common.seconds(complete, url, ids, TOKENS))


def gemma(arguments):
    """Draw 4 candidates for 8 prompts of 128 tokens, from Gemma 3 270M with random weights."""
    torch.manual_seed(0)
    module = AutoModelForCausalLM.from_config(GEMMA_270M).eval()
    tokenizer = made_up_tokenizer(GEMMA_270M.vocab_size)
    ids = torch.randint(GEMMA_270M.vocab_size, (8, 128))
    backend, request = (
        Transformers(Model((module, tokenizer))),
        Request(TOKENS, 4, stop_at_eos=False),
    )
    time_backend("daemon-eval", backend, common.as_prompts(tokenizer, ids), request)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    time_generate("generate()", module, inputs, arguments.peer_dtypes, num_return_sequences=4)


def table(arguments):
    """Time a whole run of 12 samplers on GPT-2, and `generate()` with the cheapest of them."""
    sizes = {"prompt_tokens": TABLE_PROMPT_TOKENS, "max_new_tokens": TOKENS}
    results, seconds = common.timed(
        daemon_eval.run,
        decoders=SAMPLERS,
        metrics=["length"],
        eval_size=TABLE_PROMPTS,
        progress=False,
        **sizes,
    )
    for row in results.rows[1:]:
        show(f"  {row.name}", row.seconds)
    show(f"a run of {len(SAMPLERS)} samplers", seconds)
    tokenizer = AutoTokenizer.from_pretrained("gpt2", padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = [text["prompt"] for text in results.texts if text["row"] == "reference"]
    assert len(prompts) == TABLE_PROMPTS
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    module = AutoModelForCausalLM.from_pretrained("gpt2")
    time_generate("generate(), once", module, inputs, arguments.peer_dtypes)


def main():
    parts = {"chat": chat, "llama-server": llama_server, "gemma": gemma, "table": table}
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    parser.add_argument("--peer-dtypes", nargs="+", default=["float32", "bfloat16"])
    arguments = common.parse_parts(parser, parts)
    with common.working_folder():
        for name in arguments.parts:
            print(name)
            parts[name](arguments)


if __name__ == "__main__":
    main()
