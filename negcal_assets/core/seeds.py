"""Random seeds that depend on their purpose, and never on the order of execution."""

import hashlib


def derive_seed(seed: int, *purpose: object) -> int:
    """Return a 63-bit seed: a hash of the study's `seed` and the `str` of each `purpose` value."""
    digest = hashlib.sha256("\0".join(map(str, (seed, *purpose))).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
