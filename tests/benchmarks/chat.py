"""Time one reply to each of 64 chat prompts of mixed length, beside `generate()`.

python tests/benchmarks/chat.py FOLDER

FOLDER holds dolly.jsonl. A prompt is an instruction with any passage. Every reply runs to the
limit, so that both sides write as many tokens. `generate()` takes all the prompts in one batch.
"""

from dataclasses import replace

import common
import torch
from accuracy import dolly_rows
from transformers import AutoModelForCausalLM, AutoTokenizer, RepetitionPenaltyLogitsProcessor

from daemon_eval import Model, Prompt, Request
from daemon_eval_plugins.backends.transformers import Transformers

PROMPTS, TOKENS, MOST_WORDS = common.size((64, 48, 80), tiny=(4, 4, 80))


def penalty():
    return RepetitionPenaltyLogitsProcessor(1.1)


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    rows = dolly_rows(parser.parse_args().folder, "dolly.jsonl")
    texts = [f"{row.get('context', '')}\n\n{row['instruction']}".strip() for row in rows]
    texts = [text for text in texts if len(text.split()) <= MOST_WORDS][:PROMPTS]
    with common.working_folder():
        backend = Transformers(Model(common.SMOLLM2))
        prompts = [Prompt(str(at), text) for at, text in enumerate(texts)]
        request = Request(TOKENS, stop_at_eos=False, chat=True)
        backend.sample(prompts[:2], replace(request, max_new_tokens=2))
        for name, processors in {"daemon-eval": (), "with a processor": (penalty,)}.items():
            seconds = common.seconds(
                backend.sample, prompts, replace(request, processors=processors)
            )
            print(f"{name:30} {seconds:6.1f} s", flush=True)
        tokenizer = AutoTokenizer.from_pretrained(common.SMOLLM2, padding_side="left")
        chats = [[{"role": "user", "content": text}] for text in texts]
        inputs = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        options = {
            "do_sample": True,
            "top_k": 0,
            "min_new_tokens": TOKENS,
            "max_new_tokens": TOKENS,
        }
        for dtype in (torch.float32, torch.bfloat16):
            module = AutoModelForCausalLM.from_pretrained(common.SMOLLM2, dtype=dtype)
            seconds = common.seconds(module.generate, **inputs, **options)
            print(f"{f'generate(), {dtype}':30} {seconds:6.1f} s", flush=True)


if __name__ == "__main__":
    main()
