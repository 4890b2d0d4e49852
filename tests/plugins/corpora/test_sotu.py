import re

from daemon_eval_plugins.corpora.sotu import Sotu, as_spoken


def test_only_the_presidents_words_are_kept():
    transcript = (
        "[Delivered in person]\n\nThe President. We won. [Applause] And—[laughter]—we will.\n\n"
        "Audience members. Yes! Yes!\n\nRepresentative Jo A. Doe. No!\n\nRep. Doe. No!\n\n"
        "The President. Thank you, Representative Doe. Good night."
    )
    assert as_spoken(transcript) == (
        "We won. And—we will.\nThank you, Representative Doe. Good night."
    )


def test_the_addresses_since_1945_are_read_without_notes():
    addresses = list(Sotu().read())
    assert len(addresses) >= 82
    assert min(address.columns["year"] for address in addresses) == 1945
    text = "\n".join(address.text for address in addresses)
    assert not re.search(r"(?im)\[(applause|laughter)|^The President\. |^Audience member", text)
