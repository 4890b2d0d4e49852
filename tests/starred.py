"""These texts show their system by a number of stars, beside words that look like markup."""

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> <!-- {{ 1 }} &amp;"
STARS = {"nucleus:p=0.9": 1, "greedy": 2, "daemon": 3, "reference": 4}


def stars(prompt, continuation):
    return continuation.count("*")
