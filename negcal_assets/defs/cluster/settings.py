"""The cluster's settings, from the environment. Setting NEGCAL_BROKER enables the cluster."""

import os

import dagster as dg

from negcal_assets.core.errors import InputError

BROKER_VARIABLE, BATCH_SIZE_VARIABLE = "NEGCAL_BROKER", "NEGCAL_BATCH"
DEFAULT_BATCH_SIZE = 16


def is_cluster_enabled() -> bool:
    return bool(os.environ.get(BROKER_VARIABLE))


def get_broker_url() -> str:
    """Return the Redis URL in NEGCAL_BROKER. Raise InputError if it has none."""
    url = os.environ.get(BROKER_VARIABLE, "")
    if not url.startswith(("redis://", "rediss://")):
        # The value is not quoted, as it may contain a password.
        raise InputError(f"{BROKER_VARIABLE} must be a Redis URL, such as redis://HOST:6379/0.")
    return url


def get_batch_size() -> int:
    """Return the maximum number of partitions per step. Raise InputError if it is invalid."""
    text = os.environ.get(BATCH_SIZE_VARIABLE) or str(DEFAULT_BATCH_SIZE)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(
            f"{BATCH_SIZE_VARIABLE} must be a positive integer, the number of cells per step; "
            f"got {text!r}."
        )
    return int(text)


def get_backfill_policy() -> dg.BackfillPolicy:
    """Return the policy that splits a backfill into one run per batch."""
    return dg.BackfillPolicy.multi_run(get_batch_size())
