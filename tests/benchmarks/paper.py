"""Run the rows of the DAEMON paper's table on GPT-2, with `daemon-paper` among them.

python tests/benchmarks/paper.py FOLDER [wikitext] [wikinews] [--eval-size N] [--decoder SPEC]

FOLDER holds wiki.valid.raw, wiki.test.raw and wikinews.jsonl. The work is kept in runs/paper.
"""

from pathlib import Path

import common

import daemon_eval
from daemon_eval import Spec

DECODERS = [
    *("greedy", "top-k", "nucleus", "typical", "contrastive-search", "contrastive-decoding"),
    "daemon-paper:draws=4",
    "daemon:fit-for=likelihood,candidates=25,draws=4",
]


def main():
    parser = common.new_parser(__doc__)
    common.add_data_folder(parser)
    parser.add_argument("--fit-size", type=int, default=common.size(512, tiny=16))
    parser.add_argument("--eval-size", type=int, default=common.size(512, tiny=12))
    parser.add_argument("--decoder", action="append", help="fewer rows")
    arguments = common.parse_parts(parser, ["wikitext", "wikinews"])
    with common.working_folder():
        folder = arguments.folder or common.made_up_data()
        corpora = {
            "wikitext": str(Spec("wikitext", {"path": str(folder)})),
            "wikinews": folder / "wikinews.jsonl",
        }
        for part in arguments.parts:
            results = daemon_eval.run(
                data=corpora[part],
                decoders=arguments.decoder or DECODERS,
                # The paper's fit refuses a target of 0, and very short texts repeat no words.
                constraints=common.size("default", tiny=["diversity", "coherence", "exp-entropy"]),
                max_new_tokens=common.size(128, tiny=16),
                fit_size=arguments.fit_size,
                eval_size=arguments.eval_size,
                out=Path("runs/paper", part),
                progress=not common.TINY,
            )
            print(f"{part}\n{results}")


if __name__ == "__main__":
    main()
