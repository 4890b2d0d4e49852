"""The defaults that name plugins. No other part of the core knows a plugin by its name."""

from typing import Any

from daemon_eval.util.spec import Spec

LOCAL_BACKEND = "transformers"  # It runs evaluators, and any model that is trained.
FILE_CORPUS = "files"  # It reads a path that is given as the data.
CORPUS = "sotu"
PLAIN_SAMPLER = "sample"
GREEDY_DECODER = "greedy"
# These give the option of `sample` for each of a task's generation arguments.
PENALTY_OPTIONS = {
    **{name: name for name in ("repetition_penalty", "presence_penalty", "frequency_penalty")},
    "no_repeat_ngram_size": "no_repeat_ngram",
}
TRUNCATION_OPTIONS = {
    **{name: name for name in ("top_h", "top_k", "top_p", "min_p")},
    **{"typical_p": "typical", "epsilon_cutoff": "epsilon", "eta_cutoff": "eta"},
}
FITTED_DECODER = "daemon"  # It is the default of `fit`, and the teacher of `tune`.
TRAINED_DECODER = "trained"  # It samples from the model that `tune` saves.
VERDICT = "verdict"  # In place of a metric to tune for, this word means the verdict's rule.
NEARNESS_METRIC = "mmd"  # That rule uses it, unless the table has another measure of nearness.

_BASELINES = ["greedy", "top-k", "nucleus"]
_REPETITION = ["seq-rep-2", "seq-rep-3", "seq-rep-4", "tok-rep-8", "tok-rep-16", "tok-rep-32"]
_OTHERS = ["coherence", "diversity", "exp-entropy"]
DECODERS = [*_BASELINES, FITTED_DECODER]
CHAT_DECODERS = ["greedy", "model-card", "llama-cpp", "min-p", FITTED_DECODER]
SUBSTITUTES = {"min-p": "nucleus"}  # Most hosted APIs would otherwise run only `greedy`.
METRICS = ["mmd", "discriminator", "seq-rep-4", "tok-rep-32", *_OTHERS, "mauve", "delta-ref"]
GUARDS = ["on-prompt", "word-order", "loop-rate", "echo-rate"]  # Every verdict checks these.
ACCURACY_METRIC = "accuracy"  # It is a column whenever there are `--answers`.
SAMENESS_METRIC = "sameness"  # It is a default column with two or more seeds.
REPLY_METRIC = "rouge-l"  # It is a default column on pairs, unless there are `--answers`.
# The word `profile` stands for these traits.
PROFILE = [
    "word-count",
    "sentence-length",
    "sentence-spread",
    "characters-per-word",
    "comma-rate",
    "colon-rate",
    "dash-rate",
    "question-rate",
    "exclamation-rate",
    "quote-rate",
    "bracket-rate",
    "digit-rate",
    "capital-rate",
    "line-break-rate",
    "list-item-rate",
    "markdown-rate",
    "first-person-rate",
    "second-person-rate",
    "third-person-rate",
    "contraction-rate",
    "copy-rate",
]
CONSTRAINTS = [*_REPETITION, *_OTHERS]
ENDING_CONSTRAINT = "cut-off"  # On pairs, DAEMON adds it to the default constraints.
# lm-eval's tasks report these, whatever the defaults are. A change needs a new task version.
LM_EVAL_METRICS = [
    *("mmd", "discriminator", "mauve", "delta-ref"),
    *("seq-rep-4", "tok-rep-32", "coherence", "diversity", "exp-entropy"),
]

# Each preset holds the settings in which it differs from the defaults.
PRESETS: dict[str, dict[str, Any]] = {
    "quick": {},
    "paper": {
        "model": "openai-community/gpt2-xl",
        "data": "wikitext",
        "decoders": [
            *_BASELINES,
            "typical",
            "contrastive-decoding:amateur=gpt2",
            "contrastive-search",
            "daemon-paper",
            FITTED_DECODER,
        ],
        "encoder": "princeton-nlp/sup-simcse-bert-base-uncased",
        "max_new_tokens": 256,
        "fit_size": 512,
        "eval_size": 512,
    },
}
EXACT_BACKEND = str(Spec(LOCAL_BACKEND, {"dtype": "float32"}))
