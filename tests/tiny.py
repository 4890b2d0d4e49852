"""Tests make tiny models with random weights, and text for them, on the spot."""

import random
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from daemon_eval import Model, Prompt, Request
from daemon_eval.runtime.context import RunContext
from daemon_eval_plugins.backends.transformers import Transformers

WORDS = (  # noqa: SIM905
    "the a of and to in ship harbour morning good river town people built old new small near "
    "was were north winter market stone bridge road over under long our"
).split()
_LLAMA = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}
SHAPES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 128},
    "llama": _LLAMA,
    "qwen3": {**_LLAMA, "head_dim": 16},
    "opt": {**_LLAMA, "ffn_dim": 64, "word_embed_proj_dim": 16, "init_std": 0.2},
    "gpt_neox": {**_LLAMA, "num_key_value_heads": 4},
    "mistral": {**_LLAMA, "sliding_window": 4},
    "gemma2": {**_LLAMA, "head_dim": 8, "final_logit_softcapping": 2.0},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def documents(count, words=60, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=words)) for _ in range(count)]


def tokenizer(sentencepiece=False, bos=False, **options):
    inner = Tokenizer(models.BPE(unk_token="<unk>"))
    alphabet = [chr(code) for code in range(32, 127)]
    if sentencepiece:
        inner.pre_tokenizer, inner.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    else:
        inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        inner.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=["<unk>", "<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    inner.train_from_iterator(documents(20), trainer)
    if bos:
        inner.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token="</s>", pad_token="<unk>", **options
    )


shared_tokenizer = cache(tokenizer)


def model(architecture="gpt2", seed=0, **changes):
    torch.manual_seed(seed)
    options = {"vocab_size": len(shared_tokenizer()), "initializer_range": 0.2, "pad_token_id": 0}
    options |= {"bos_token_id": 1, "eos_token_id": 2, **SHAPES[architecture], **changes}
    config = transformers.AutoConfig.for_model(architecture, **options)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def save(folder, architecture="gpt2", seed=0):
    model(architecture, seed).save_pretrained(folder)
    shared_tokenizer().save_pretrained(folder)
    return str(folder)


def save_encoder(folder):
    torch.manual_seed(0)
    shape = {**_LLAMA, "max_position_embeddings": 32, "initializer_range": 0.2}
    config = transformers.BertConfig(vocab_size=len(shared_tokenizer()), **shape)
    transformers.BertModel(config).save_pretrained(folder)
    tokenizer(bos=True, model_max_length=32).save_pretrained(folder)
    return str(folder)


def save_classifier(folder, kind="bert", text_tokenizer=None, **changes):
    """Save a classifier, and return a function that gives its logits for a text."""
    torch.manual_seed(0)
    shape = {**SHAPES["llama"], "max_position_embeddings": 32, "initializer_range": 0.2}
    text_tokenizer = text_tokenizer or tokenizer(bos=True, model_max_length=32)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(text_tokenizer), **shape, **changes
    )
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    network.save_pretrained(folder)
    text_tokenizer.save_pretrained(folder)
    return lambda *texts, **how: (
        network(**text_tokenizer(*texts, **how, return_tensors="pt")).logits[0].detach()
    )


def backend(module, text_tokenizer=None, **options):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    options = {"dtype": "float32", "device": device} | options
    return Transformers(Model((module, text_tokenizer or shared_tokenizer())), **options)


def context(name="unused", max_new_tokens=16, **options):
    return RunContext(Model(name), Request(max_new_tokens), "transformers:dtype=float32", **options)


def scores(spec, texts, run_context=None):
    run_context = run_context or context()
    return run_context.metric(spec).checked_scores(texts, run_context)


def prompts(*texts):
    return [Prompt(text, text) for text in texts]


@torch.no_grad()
def plain_logprobs(module, context_ids, ids):
    """Return each next token's distribution, from one unpadded forward pass with no cache."""
    logits = module(torch.tensor([[*context_ids, *ids]])).logits[0, len(context_ids) - 1 : -1]
    return logits.double().log_softmax(-1)


def total(logprobs, ids):
    """Sum the log-probabilities of these tokens."""
    return float(logprobs[range(len(ids)), list(ids)].sum())
