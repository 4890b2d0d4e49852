"""Time the verdict's metrics, stacked samplers, tuning and `daemon` through each interface.

python tests/benchmarks/features.py [command] [python] [lm-eval]

Each job runs in a new process, on a small input and on one of ten times its size. It exits with 1
if the larger takes over ten times the time or the memory.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import common

SIZES = common.size((14, 140), tiny=(12,))
TOKENS = 16
PROGRAM = Path(sys.executable).with_name("daemon-eval")
DECODERS = ["llama-cpp", "sample:dry=0.8,xtc=0.5", "nucleus:p=[0.8,0.95],tune=mmd", "daemon"]
METRICS = ["mmd", "discriminator", "profile", "rouge-l"]


def command(size):
    sizes = ["--fit-size", size, "--eval-size", size, "--max-new-tokens", TOKENS]
    named = [f"--decoder={each}" for each in DECODERS] + [f"--metric={each}" for each in METRICS]
    yield "run", [PROGRAM, "run", *sizes, *named, "--out", size]
    yield "export", [PROGRAM, "export", size, "--row", "llama-cpp", "--to", "llama.cpp"]


def python(size):
    settings = {"decoders": DECODERS, "metrics": METRICS, "max_new_tokens": TOKENS}
    settings |= {"fit_size": size, "eval_size": size}
    yield "run", [sys.executable, "-c", f"import daemon_eval; daemon_eval.run(**{settings})"]


def lm_eval(size):
    """The task reports `mmd` and `discriminator` among its figures."""
    task = ["--tasks", "daemon_sotu", "--limit", size, "--gen_kwargs", f"max_gen_toks={TOKENS}"]
    model = ["--model", "daemon", "--model_args", "pretrained=gpt2,decoder=llama-cpp"]
    yield "run", [PROGRAM, "lm-eval", "run", *model, *task]


def peak_gigabytes(words):
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, words)), stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        log.seek(0)
        assert not process.returncode, log.read()
    return usage.ru_maxrss / 1e6


def claims(name, jobs):
    costs = {}
    for size in SIZES:
        for job, words in jobs(size):
            costs.setdefault(job, []).append(common.timed(peak_gigabytes, words))
    for job, each in costs.items():
        figures = " and ".join(f"{seconds:.0f} s in {memory:.1f} GB" for memory, seconds in each)
        scales = all(large <= 10 * small for small, large in zip(each[0], each[-1], strict=True))
        yield f"{name}'s {job} scales, with {figures}", scales


def main():
    parts = {"command": command, "python": python, "lm-eval": lm_eval}
    names = common.parse_parts(common.new_parser(__doc__), parts).parts
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), common.working_folder():
        failures = [
            common.check_claims(claims(name, parts[name]), need_real_models=True) for name in names
        ]
    return any(failures)


if __name__ == "__main__":
    sys.exit(main())
