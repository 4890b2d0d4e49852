"""Time every decoder, metric and command on a small input, and on one of ten times its size.

python tests/benchmarks/scaling.py [decoders] [metrics] [long-prompt] [commands]

The prompts are of mixed length. The variable SIZE sets how many the small input has, by default 4.
"""

import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import common

import daemon_eval
from daemon_eval import Prompt, Request, Text

SIZES = [int(os.environ.get("SIZE", 4)) * times for times in (1, common.size(10, tiny=2))]
TOKENS = 16
DECODERS = [
    *["greedy", "sample", "top-k", "nucleus", "typical", "min-p", "eta", "epsilon"],
    *["biased:topic=3", "beam", "contrastive-search", "contrastive-decoding", "best-of-n", "mbr"],
    "sir:metrics=[diversity,coherence],mu=[-1,-1],candidates=4",
]
METRICS = [
    *["seq-rep-4", "tok-rep-32", "diversity", "length", "reading-ease", "cut-off"],
    *["diversity-simctg", "coherence", "exp-entropy"],
]


def pairs(count):
    """Return prompts of 4 to 43 words, each with the 12 words that follow it."""
    words = common.speech().split()
    cuts = [(n, n + 4 + 13 * n % 40) for n in range(count)]
    return [(" ".join(words[a:b]), " " + " ".join(words[b : b + 12])) for a, b in cuts]


def report(name, function, sizes=SIZES):
    """Print the seconds that `function(size)` takes at both sizes, and their ratio."""
    small, large = (common.seconds(function, size) for size in sizes)
    print(f"{name[:28]:28} {small:8.3f} s {large:8.3f} s {large / small:5.1f}×", flush=True)


def decoders():
    context = common.new_context(TOKENS)
    prompts = [Prompt(text, text) for text, _ in pairs(SIZES[1])]
    for name in DECODERS:
        generate = context.decoder(name).generate
        generate(prompts[:1], replace(context, request=Request(2)))
        report(name, lambda size, generate=generate: generate(prompts[:size], context))


def metrics():
    sizes = [8 * size for size in SIZES]
    context, texts = common.new_context(TOKENS), [Text(*pair) for pair in pairs(sizes[1])]
    for name in METRICS:
        score = context.metric(name).score
        score(texts[:1], context)
        report(name, lambda size, score=score: score(texts[:size], context), sizes)


def long_prompt():
    """Show that short prompts do not pay for a long one in their batch."""
    context = common.new_context(TOKENS)
    short, long = (Prompt("", context.tokenizer.cut(common.speech(), n)) for n in (8, 1000))
    context.sample([short], Request(2))
    batches = {"1,000 tokens": [long], "8 short": [short] * 8, "both": [long] + [short] * 8}
    for name, prompts in batches.items():
        seconds = common.seconds(context.sample, prompts, replace(context.request, count=4))
        print(f"4 candidates of {name}: {seconds:.1f} s", flush=True)


def commands():
    """Time each command in a new process, and then from Python with the libraries imported."""
    rows = [{"prompt": a, "reference": b, "output": b} for a, b in pairs(2 * SIZES[1])]
    prompts = [row["prompt"] for row in rows]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = {size: folder / f"{size}.jsonl" for size in SIZES}
        for size, path in data.items():
            path.write_text("\n".join(map(json.dumps, rows[: 2 * size])))

        command, limit = common.run_command, ["--max-new-tokens", TOKENS]
        fit = ["fit", *limit, "--out", folder / "mu"]
        run = ["run", *limit, "--decoder", "nucleus"]
        report("generate", lambda n: command("generate", *limit, *prompts[:n]))
        report("fit", lambda n: command(*fit, "--data", data[n], "--fit-size", n))
        for title in ("run", "the same run again"):
            report(title, lambda n: command(*run, "--data", data[n], "--out", folder / str(n)))
        report("score", lambda n: command("score", data[n]))
        report("report", lambda n: command("report", folder / str(n), "--out", folder / "a.html"))

        settings = {"max_new_tokens": TOKENS, "progress": False}
        daemon_eval.score_files(data[SIZES[0]], **settings)
        report("Python's generate", lambda n: daemon_eval.generate(prompts[:n], **settings))
        report(
            "Python's run",
            lambda n: daemon_eval.run(data=data[n], decoders=["nucleus"], **settings),
        )
        report("Python's score", lambda n: daemon_eval.score_files(data[n], **settings))


if __name__ == "__main__":
    parts = {"decoders": decoders, "metrics": metrics, "long-prompt": long_prompt}
    common.run_parts(__doc__, {**parts, "commands": commands})
