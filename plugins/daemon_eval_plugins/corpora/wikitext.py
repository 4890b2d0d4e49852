"""WikiText-103 (Merity et al. 2016; text by Wikipedia's editors, CC BY-SA)."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from daemon_eval import Context, Corpus, Document, Register, hash_file, hookimpl
from daemon_eval.corpus import lines_of, open_text
from daemon_eval_plugins.corpora.hub import hub_rows

_FILES = {"validation": "wiki.valid.raw", "test": "wiki.test.raw"}
_TITLE = re.compile(r"= ([^=].*) =")
_SECTION = re.compile(r"= = .* = =")
# After a word that may be a plural, the mark is a possessive unless a short phrase follows.
_SINGLE_QUOTES = (
    r"(?:(?<!\w\w[^\Wu]s)|(?= ' [^'.,;()]{0,40}[^s] ' )) ' ((?:(?! ' ).){1,300}) '(?= )"
)

# These are applied in order. Every token of the raw text has a space on each side.
_JOINS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r" @([-.,])@ ", r"\1"),
        (r" (['’]) (s|t|d|m|re|ve|ll) ", r"\1\2 "),  # noqa: RUF001
        (r" '(?=[^\W\d])", "'"),  # This joins 's, 't, and names such as K 'inich.
        (r" ' (?=\d0s )", " '"),
        (_SINGLE_QUOTES, r" '\1'"),
        (r" '(?= )", "'"),
        (r' " (.*?) "(?= )', r' "\1"'),
        (r'^ " ', '"'),  # A quotation may go on in the next paragraph.
        (r' " $', '"'),
        (r' " ', ' "'),
        (r"(?<=\d) : (?=\d\d\b)", ":"),
        (r"(?<=\d) – (?=\d)", "–"),
        (r" ([—/⁄‑]) ", r"\1"),  # noqa: RUF001
        (r" ° (?=[CFNSEW]\b)", " °"),
        (r"([(\[{“‘$£€¥₱₹#]) ", r"\1"),  # noqa: RUF001
        (r" (?=[,;:!?%)\]}”’′″]|\.(?![.\w])|° )", ""),  # noqa: RUF001
    ]
]


@dataclass
class WikiText(Corpus):
    """Wikipedia articles, detokenised: fits on WikiText-103's validation, evaluates on test.

    Attributes:
        path: One raw file, or a folder with `wiki.valid.raw` and `wiki.test.raw`. By default, the
            text comes from the Hugging Face hub.
        encoding: The encoding of the local files.
    """

    path: str | None = None
    encoding: str = "utf-8"

    def read(self) -> Iterator[Document]:
        return articles(self._lines("validation"))

    def read_held_out(self) -> Iterator[Document] | None:
        if self.path is not None and not Path(self.path).expanduser().is_dir():
            return None
        return articles(self._lines("test"))

    def depends_on(self, context: Context) -> Mapping[str, object]:
        files = {split: path for split in _FILES if (path := self._file(split))}
        # A pipe can be read only once, and `read` names a file that is missing.
        if not all(map(Path.is_file, files.values())):
            return {}
        return {split: hash_file(path) for split, path in files.items()}

    def _file(self, split: str) -> Path | None:
        if self.path is None:
            return None
        path = Path(self.path).expanduser()
        return path / _FILES[split] if path.is_dir() else path

    def _lines(self, split: str) -> Iterator[str]:
        if (path := self._file(split)) is None:
            # WikiText-2 shares these two splits with WikiText-103, and is far less to download.
            offline = "With no access to the hub, give local raw files: wikitext:path=FOLDER."
            for row in hub_rows("Salesforce/wikitext", "wikitext-2-raw-v1", split, offline):
                yield row["text"]
        else:
            with open_text(path, self.encoding) as file:
                yield from lines_of(file, path)


def articles(lines: Iterable[str]) -> Iterator[Document]:
    """Yield each article's paragraphs, a line each, without the headings."""
    title = ""
    paragraphs: list[str] = []
    previous = ""
    for line in map(str.strip, lines):
        # A formula's line can look like a title, but has no blank line before it.
        if not previous and (heading := _TITLE.fullmatch(line)):
            if paragraphs:
                yield Document("\n".join(paragraphs), {"title": title})
            title, paragraphs = detokenise(heading[1]), []
        elif line and not _SECTION.fullmatch(line):
            paragraphs.append(detokenise(line))
        previous = line
    if paragraphs:
        yield Document("\n".join(paragraphs), {"title": title})


def detokenise(line: str) -> str:
    """Undo the raw files' spacing around punctuation, and their `@-@`."""
    line = f" {line} "
    for pattern, replacement in _JOINS:
        line = pattern.sub(replacement, line)
    return line.strip()


@hookimpl
def register_corpora(register: Register) -> None:
    register("wikitext", WikiText)
