"""The JSON form of records, and the cache keys that the last release computed from them."""

import json
from dataclasses import replace

import pytest

from negcal_assets.storage.cache import compute_cache_key
from negcal_assets.storage.records import OK, SKIPPED, Change, ChangeCode, ReasonCode, Record

# Stored by negcal 0.1.0, in format 1. Its location, metadata and packages are abridged.
REGIONS_DOCUMENT = {
    "path": "regions",
    "status": "ok",
    "reason": "",
    "key": "e1b51168bf1a64ce9f146d272f7e957c277f637ef916c4c8524898968023ff94",
    "digest": "e1b51168bf1a64ce9f146d272f7e957c277f637ef916c4c8524898968023ff94",
    "has_table": False,
    "version": "1",
    "inputs": {"genome": "6b732bc86156693a919b415b619433c4249a9c331245a86728d7efb36201b054"},
    "files": {
        "annotation": {
            "location": "/data/annotation.gtf.gz",
            "sha256": "3dd8b23c2375d4deb94500ebb977149154e35d58dbc727e4e9cd3bb7a67130d6",
        }
    },
    "settings": {},
    "facts": {"genes": 1818, "notes": []},
    "gates": {},
    "changed": ["it had not been built"],
    "built": "2027-01-08T11:13:42+00:00",
    "packages": {"negcal": "0.1.0"},
}


def parse_document(document):
    return Record.from_json(json.dumps(document).encode())


def test_a_format_1_record_is_parsed():
    record = parse_document(REGIONS_DOCUMENT)
    assert (record.path, record.status, record.reason_code) == ("regions", OK, ReasonCode.OTHER)
    assert record.metadata == {"genes": 1818, "notes": []}
    assert record.built_at == "2027-01-08T11:13:42+00:00"
    assert record.changes == [Change(ChangeCode.FIRST_BUILD, "it had not been built")]


def test_format_1_change_messages_are_migrated_to_codes():
    messages = ["input windows/QKI changed", "setting seed went from 7 to 8"]
    assert parse_document(REGIONS_DOCUMENT | {"changed": messages}).changes == [
        Change(ChangeCode.INPUT_CHANGED, messages[0], "windows/QKI"),
        Change(ChangeCode.OTHER, messages[1]),
    ]


def test_a_record_round_trips_under_the_format_1_keys():
    record = replace(
        parse_document(REGIONS_DOCUMENT),
        status=SKIPPED,
        reason="only 3 pairs",
        reason_code=ReasonCode.TOO_FEW_PAIRS,
        settings={"seed": 7},
        gates={"classes_balance": ""},
        changes=[Change(ChangeCode.INPUT_CHANGED, "input genome changed", "genome")],
    )
    assert Record.from_json(record.to_json()) == record
    assert json.loads(record.to_json()).keys() == {*REGIONS_DOCUMENT, "reason_code"}


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", json.dumps(REGIONS_DOCUMENT).encode()[:-9]])
def test_an_incomplete_record_raises_value_error(data):
    with pytest.raises(ValueError):
        Record.from_json(data)


def test_the_cache_key_of_inputs_and_files_is_stable():
    assert compute_cache_key(parse_document(REGIONS_DOCUMENT)) == REGIONS_DOCUMENT["key"]


def test_the_cache_key_of_inputs_and_settings_is_stable():
    record = Record(
        "negatives/AATF_K562/gc",
        OK,
        version="1.1",
        inputs={
            "windows/AATF_K562": "ca37547bd4794c3be2422b2b548c454d92e6ea3d3018877d17ac6ce569d2e438",
            "regions": "e1b51168bf1a64ce9f146d272f7e957c277f637ef916c4c8524898968023ff94",
        },
        settings={
            "seed": 7,
            "window_width": 101,
            "clearance": 500,
            "gc_tolerance": 0.05,
            "gc_strict_draws": 25,
            "gc_draws": 40,
        },
    )
    expected = "28d20ee988358a17237e91562f25cc251b89ffbcf6aa4ec8d9a4dd6943fb12a6"
    assert compute_cache_key(record) == expected
