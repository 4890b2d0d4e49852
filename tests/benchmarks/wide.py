"""Every decoder, metric and command, on a small input and on one ten times its size.

python tests/benchmarks/wide.py [decoders] [metrics] [long-prompt] [commands]

Prompts are of mixed length. SIZE=4 sets the small input's number of prompts.
"""

import json
import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import timing

import daemon_eval
from daemon_eval import Model, Prompt, Request, Text
from daemon_eval.runtime.context import RunContext

SIZES = [int(os.environ.get("SIZE", 4)) * times for times in (1, 10)]
TOKENS = 16
DECODERS = (  # noqa: SIM905
    "greedy sample top-k nucleus typical min-p eta epsilon biased:topic=3 beam contrastive-search "
    "contrastive-decoding best-of-n mbr sir:metrics=[diversity,coherence],mu=[-1,-1],candidates=4"
).split()
METRICS = (  # noqa: SIM905
    "seq-rep-4 tok-rep-32 diversity length reading-ease cut-off diversity-simctg coherence "
    "exp-entropy"
).split()


def pieces(count):
    """Prompts of 4 to 43 words, each with the 12 that follow."""
    words = timing.speech().split()
    cuts = [(n, n + 4 + 13 * n % 40) for n in range(count)]
    return [(" ".join(words[a:b]), " " + " ".join(words[b : b + 12])) for a, b in cuts]


def show(name, work, sizes=SIZES):
    small, large = (timing.seconds(lambda n=size: work(n)) for size in sizes)
    print(f"{name[:28]:28} {small:8.3f} s {large:8.3f} s {large / small:5.1f}×", flush=True)


def new_context():
    return RunContext(Model("gpt2"), Request(TOKENS, stop_at_eos=False))


def decoders():
    context, prompts = new_context(), [Prompt(text, text) for text, _ in pieces(SIZES[1])]
    for name in DECODERS:
        generate = context.decoder(name).generate
        generate(prompts[:1], replace(context, request=Request(2)))
        show(name, lambda size, generate=generate: generate(prompts[:size], context))


def metrics():
    sizes = [8 * size for size in SIZES]
    context, texts = new_context(), [Text(*piece) for piece in pieces(sizes[1])]
    for name in METRICS:
        score = context.metric(name).score
        score(texts[:1], context)
        show(name, lambda size, score=score: score(texts[:size], context), sizes)


def long_prompt():
    """Beside a short one, which must not pay for it."""
    context = new_context()
    short, long = (Prompt("", context.tokenizer.cut(timing.speech(), n)) for n in (8, 1000))
    context.sample([short], Request(2))
    for name, prompts in {
        "1,000 tokens": [long],
        "8 short": [short] * 8,
        "both": [long] + [short] * 8,
    }.items():
        taken = timing.seconds(
            lambda p=prompts: context.sample(p, replace(context.request, count=4))
        )
        print(f"4 candidates of {name}: {taken:.1f} s", flush=True)


def commands():
    """In a new process each, and from Python with the libraries imported."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [{"prompt": a, "reference": b, "output": b} for a, b in pieces(2 * SIZES[1])]
        for size in SIZES:
            (folder / f"{size}.jsonl").write_text("\n".join(map(json.dumps, rows[: 2 * size])))

        def command(*words):
            subprocess.run([timing.COMMAND, *map(str, words)], check=True, capture_output=True)

        def data(size):
            return folder / f"{size}.jsonl"

        limit = ["--max-new-tokens", TOKENS]
        run = ["run", "--decoder", "nucleus", *limit]
        show("generate", lambda n: command("generate", *limit, *(r["prompt"] for r in rows[:n])))
        show(
            "fit",
            lambda n: command(
                "fit", *limit, "--data", data(n), "--fit-size", n, "--out", folder / "mu"
            ),
        )
        for title in ("run", "the same run again"):
            show(title, lambda n: command(*run, "--data", data(n), "--out", folder / str(n)))
        show("score", lambda n: command("score", data(n)))
        show("report", lambda n: command("report", folder / str(n), "--out", folder / "page.html"))
        settings = {"max_new_tokens": TOKENS, "progress": False}
        daemon_eval.score_files(data(SIZES[0]), **settings)
        show(
            "Python's generate",
            lambda n: daemon_eval.generate([r["prompt"] for r in rows[:n]], **settings),
        )
        show(
            "Python's run",
            lambda n: daemon_eval.run(data=data(n), decoders=["nucleus"], **settings),
        )
        show("Python's score", lambda n: daemon_eval.score_files(data(n), **settings))


if __name__ == "__main__":
    timing.run_named([decoders, metrics, long_prompt, commands])
