"""Writing output files without overwriting the user's."""

import os
from pathlib import Path

import pytest

from ensemble_cli.errors import InputError
from ensemble_cli.outputs import sanitize_file_stem, write_output, write_output_set, write_outputs


def test_an_earlier_output_is_replaced(tmp_path):
    path = tmp_path / "new" / "labels.csv"
    write_output(path, "one")
    write_output(path, "数据\n")
    assert path.read_bytes() == "数据\n".encode()


@pytest.mark.parametrize("is_edited_output", [False, True])
def test_a_foreign_or_edited_file_is_kept_and_no_other_output_is_written(tmp_path, is_edited_output):
    user_file = tmp_path / "theirs.csv"
    if is_edited_output:
        write_output(user_file, "ours")
    user_file.write_text("precious")
    with pytest.raises(InputError, match="not written by ensemble"):
        write_outputs({tmp_path / "other.csv": "x", user_file: "y"})
    assert user_file.read_text() == "precious"
    assert not (tmp_path / "other.csv").exists()


def test_an_output_that_is_also_an_input_through_a_symlink_is_kept(tmp_path):
    write_output(tmp_path / "pool.csv", "1,2")
    (tmp_path / "link.csv").symlink_to(tmp_path / "pool.csv")
    with pytest.raises(InputError, match="is an input"):
        write_output(tmp_path / "pool.csv", "3", inputs=[tmp_path / "link.csv"])
    assert (tmp_path / "pool.csv").read_text() == "1,2"


def test_a_failed_write_leaves_the_old_file_intact_and_replaceable(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    write_output(tmp_path / "a.txt", "old")
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"a\.txt"):
        patch.setattr(os, "fsync", raise_disk_full)
        write_output(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").read_text() == "old"
    assert not list(tmp_path.glob("*.part"))
    write_output(tmp_path / "a.txt", "newer")
    assert (tmp_path / "a.txt").read_text() == "newer"


def test_sanitized_stems_are_distinct_and_contain_no_path():
    names = ["../up", "..", ".", "/etc", "a/b", "a_b", "a\\b", "a b", "x|y", "数据", "", "é" * 300]
    stems = [sanitize_file_stem(name) for name in names]
    assert len(set(stems)) == len(names)
    assert all(Path("out", stem).parent == Path("out") and stem[0] != "." for stem in stems)
    assert sanitize_file_stem("frec_uci") == "frec_uci"


def test_streamed_files_pass_through_a_temporary_file_and_can_be_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr("ensemble_cli.outputs._MAX_SPOOLED_BYTES", 3)
    monkeypatch.setattr("ensemble_cli.file_content._CHUNK_BYTES", 4)
    directory = tmp_path / "new"
    for suffix in b"!", b"?":
        chunks_by_name = {"a.csv": [b"abc", b"defgh", suffix], "b.csv": [b"12", suffix]}
        write_output_set(directory, {directory / name: iter(each) for name, each in chunks_by_name.items()})
        assert {path.name: path.read_bytes() for path in tmp_path.rglob("[ab].csv")} == {
            "a.csv": b"abcdefgh" + suffix,
            "b.csv": b"12" + suffix,
        }
    assert len(list(tmp_path.rglob("*"))) == 4  # with the directory and its manifest
