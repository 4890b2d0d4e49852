"""Time two Ray workers of one thread each beside one such worker, on GPT-2.

python tests/benchmarks/workers.py [--prompts 128]

It exits with 1 if the two set-ups give different texts.
"""

import os
import sys

import common

from daemon_eval.harness.decoder_run import DecoderRun
from daemon_eval.harness.loading import open_context, read_split
from daemon_eval.harness.settings import complete

TOKENS = common.size(64, tiny=4)
BATCH_SIZE = common.size(16, tiny=2)


def measure(workers, count):
    """Return the seconds until the workers have the model, the seconds of decoding, and texts."""
    backend = f"transformers:device=cpu,batch-size={BATCH_SIZE}"
    given = {"backend": backend, "max_new_tokens": TOKENS, "eval_size": count, "progress": False}
    settings = complete(given | {"workers": workers})
    context, split = read_split(open_context(settings), settings, fit=False, evaluate=True)
    decoder_run = DecoderRun.of("sample", context)
    decoder_run.check(context)
    prompt, executor = split.evaluation[0].as_prompt(), context.cache.executor

    with executor:
        # `least` calls the function in every worker, so each loads the model and warms up.
        start = common.seconds(
            executor.min_across_workers, lambda: len(context.sample([prompt], context.request))
        )
        generations, decoding = common.timed(decoder_run.generate, split.evaluation, context, [0])
    return start, decoding, generations.by_seed[0]


def main():
    parser = common.new_parser(__doc__)
    parser.add_argument("--prompts", type=int, default=common.size(128, tiny=8))
    count = parser.parse_args().prompts
    os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with common.working_folder():
        one, two = (measure(workers, count) for workers in (1, 2))
    for name, (start, decoding, _) in {"one worker": one, "two workers": two}.items():
        speed = count * TOKENS / decoding
        print(f"{name}: {start:.1f} s to start, then {decoding:.1f} s, {speed:.0f} tokens/s")
    print(f"decoding: {one[1] / two[1]:.2f}×; with the start: {sum(one[:2]) / sum(two[:2]):.2f}×")
    return common.check_claims([("the same texts and log-probabilities", one[2] == two[2])])


if __name__ == "__main__":
    sys.exit(main())
