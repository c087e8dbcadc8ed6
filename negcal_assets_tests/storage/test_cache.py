"""When the content-keyed cache reuses, rebuilds or rejects a stored result."""

import pyarrow as pa
import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.storage.cache import ResultCache, StageOutput, StaleError
from negcal_assets.storage.records import ChangeCode
from negcal_assets.storage.store import Store

BUILDER, STRICT_READER, READER = {"can_build": True, "is_strict": True}, {"is_strict": True}, {}


def get_result(run_directory, options, value=0, checksum="a", **dependencies):
    """Return the record and stored value of a stage that would compute `value` from one file.

    `checksum` is that file's, or None if it is unreadable.
    """

    def get_checksum(location):
        if checksum is None:
            raise InputError(f"{location} does not exist.")
        return checksum

    store = Store(str(run_directory / "store"))
    cache = ResultCache(run_directory, store, get_checksum, **options)
    output = StageOutput(pa.table({"value": [value]}))
    record = cache.get_or_compute("stage", lambda: output, files={"peaks": "p.bed"}, **dependencies)
    return record, cache.load_table(record)["value"][0].as_py()


def test_a_result_is_reused_until_a_dependency_changes(tmp_path):
    record, value = get_result(tmp_path, BUILDER, 1, settings={"seed": 7})
    assert (record.changes[0].code, value) == (ChangeCode.FIRST_BUILD, 1)
    assert get_result(tmp_path, BUILDER, 2, settings={"seed": 7}) == (record, 1)
    assert get_result(tmp_path, BUILDER, 3, settings={"seed": 8})[1] == 3
    assert get_result(tmp_path, BUILDER, 4, checksum="b", settings={"seed": 8})[1] == 4


def test_a_reader_accepts_an_earlier_stage_version_and_a_builder_rebuilds_it(tmp_path):
    old_record, _ = get_result(tmp_path, BUILDER, 1, version="1", settings={"seed": 7})
    new_stage = {"version": "2", "settings": {"seed": 7, "added_in_version_2": True}}
    assert get_result(tmp_path, READER, **new_stage) == (old_record, 1)
    with pytest.raises(StaleError, match="stage version"):
        get_result(tmp_path, STRICT_READER, **new_stage)
    new_record, value = get_result(tmp_path, BUILDER, 2, **new_stage)
    assert (new_record.version, value) == ("2", 2)


def test_a_reader_rejects_an_earlier_stage_version_if_a_setting_changed(tmp_path):
    get_result(tmp_path, BUILDER, version="1", settings={"seed": 7})
    with pytest.raises(StaleError, match="seed"):
        get_result(tmp_path, READER, version="2", settings={"seed": 8})


def test_only_a_non_strict_reader_trusts_the_checksum_of_an_unreadable_file(tmp_path):
    record, _ = get_result(tmp_path, BUILDER, 1)
    assert get_result(tmp_path, READER, checksum=None) == (record, 1)
    with pytest.raises(StaleError, match="peaks"):
        get_result(tmp_path, STRICT_READER, checksum=None)


@pytest.mark.parametrize("suffix", [".json", ".parquet"])
def test_a_truncated_result_is_stale_and_is_rebuilt(tmp_path, suffix):
    get_result(tmp_path, BUILDER, 1)
    path = tmp_path / "store" / f"stage{suffix}"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(StaleError):
        get_result(tmp_path, READER)
    assert get_result(tmp_path, BUILDER, 2)[1] == 2
