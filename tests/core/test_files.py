import errno
import os
import stat
from pathlib import Path

import pytest

from loadstone import InputError
from loadstone.core import files


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_replaced_file_keeps_its_permissions_and_its_draft_is_private(tmp_path, mode):
    path = tmp_path / "fit.nc"
    path.touch()
    path.chmod(mode)
    with files.replacing([path]) as (draft,):
        files.write(draft, b"new")
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.read_text() == "new"


@pytest.mark.parametrize("exists", [True, False])
def test_writing_through_a_link_keeps_the_link(tmp_path, exists):
    (tmp_path / "store").mkdir()
    link = tmp_path / "fit.nc"
    link.symlink_to("store/real.nc")
    if exists:
        link.write_text("earlier")
    files.write(link, b"new")
    assert link.is_symlink()
    assert contents(tmp_path / "store") == {"real.nc": "new"}


def test_what_is_not_an_ordinary_file_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not an ordinary file"):
        files.write(tmp_path / "pipe", b"new")


@pytest.mark.parametrize("locked", ["a", "b", "c"])
def test_a_file_that_another_program_holds_leaves_all_as_they_were(tmp_path, monkeypatch, locked):
    rename = Path.replace

    def as_on_windows(source, target):
        if locked in (source.name, target.name):
            raise PermissionError(errno.EACCES, "The file is in use")
        return rename(source, target)

    def write_all():
        with files.replacing([tmp_path / name for name in ("new", *"abc")]) as drafts:
            for draft in drafts:
                draft.write_text("later")

    for name in "abc":
        (tmp_path / name).write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        with pytest.raises(PermissionError):
            write_all()
    assert contents(tmp_path) == dict.fromkeys("abc", "earlier")
    write_all()
    assert contents(tmp_path) == dict.fromkeys(("new", *"abc"), "later")
