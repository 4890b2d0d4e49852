"""Two Ray workers of one thread each, beside one such worker, on GPT-2.

python tests/benchmarks/workers.py [--prompts 128]
"""

import argparse
import os
import time

from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.loading import open_context, read_split
from daemon_eval.harness.settings import complete

TOKENS, BATCH = 64, 16


def measure(workers, count):
    """Seconds until the workers have loaded the model, seconds of decoding, and the texts."""
    backend = f"transformers:device=cpu,batch-size={BATCH}"
    given = {"backend": backend, "max_new_tokens": TOKENS, "eval_size": count, "progress": False}
    settings = complete(given | {"workers": workers})
    context, split = read_split(open_context(settings), settings, fit=False, evaluate=True)
    prompts = [example.as_prompt() for example in split.evaluation]
    decoder_run = DecoderRun.of("sample", context)
    decoder_run.check(context)

    started = time.perf_counter()
    context.cache.executor.least(lambda: len(context.sample(prompts[:1], context.request)))
    ready = time.perf_counter()
    texts = decoder_run.generate(prompts, context)
    return ready - started, time.perf_counter() - ready, texts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=128)
    count = parser.parse_args().prompts
    os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "THP_MEM_ALLOC_ENABLE": "1"}
    one, two = (measure(workers, count) for workers in (1, 2))
    for name, (start, decoding, _) in {"one worker": one, "two workers": two}.items():
        speed = count * TOKENS / decoding
        print(f"{name}: {start:.1f} s to start, then {decoding:.1f} s, {speed:.0f} tokens/s")
    print(f"decoding: {one[1] / two[1]:.2f}×; with the start: {sum(one[:2]) / sum(two[:2]):.2f}×")
    print(f"the same texts and log-probabilities: {one[2] == two[2]}")


if __name__ == "__main__":
    main()
