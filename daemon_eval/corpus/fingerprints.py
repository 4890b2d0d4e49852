"""Knowing tens of millions of texts again, at about ten bytes each."""

from collections import defaultdict

from xxhash import xxh3_128_digest


def fingerprint(*parts: str) -> bytes:
    """Ten bytes: the chance that any two of 100 million texts share them is 4 in a billion."""
    return xxh3_128_digest("\0".join(parts).encode(errors="surrogatepass"), len(parts))[:10]


class Fingerprints:
    """A set, packed into strings of bytes, since Python's own takes ten times the memory."""

    def __init__(self) -> None:
        self._buckets: defaultdict[bytes, bytearray] = defaultdict(bytearray)

    def add(self, key: bytes) -> None:
        self._buckets[key[:2]] += key[2:]

    def __contains__(self, key: bytes) -> bool:
        return self._buckets.get(key[:2], b"").find(key[2:]) >= 0
