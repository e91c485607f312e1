import os
import pathlib

import pytest

from ppcf_fed import InputError
from ppcf_fed.simulation.folder import staged


def write(out, text, *extra):
    with staged(out) as draft:
        (draft / "release").mkdir()
        for name in ("release/manifest.json", "metrics.json", *extra):
            (draft / name).write_text(text)


def contents(out):
    visible = (path for path in out.rglob("*") if path.is_file() and ".ppcf" not in path.parts)
    return {str(path.relative_to(out)): path.read_text() for path in visible}


def test_a_new_run_replaces_all_of_the_old_one_and_nothing_else(tmp_path):
    write(tmp_path, "old", "sweep.csv")
    (tmp_path / "notes.txt").write_text("mine")
    write(tmp_path, "new")
    assert contents(tmp_path) == {"release/manifest.json": "new", "metrics.json": "new", "notes.txt": "mine"}


@pytest.mark.parametrize("step", range(5))
def test_a_run_killed_at_any_move_leaves_one_whole_run(tmp_path, step):
    write(tmp_path, "old", "sweep.csv")
    if not (child := os.fork()):
        moves = iter(range(step))
        for name in ("rename", "replace"):
            real = getattr(pathlib.Path, name)
            setattr(
                pathlib.Path, name, lambda *a, real=real: os._exit(9) if next(moves, -1) < 0 else real(*a)
            )
        write(tmp_path, "new")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    with pytest.raises(KeyboardInterrupt), staged(tmp_path):
        raise KeyboardInterrupt
    assert list(contents(tmp_path).values()) == (["new"] * 2 if step else ["old"] * 3)


def test_other_peoples_files_are_not_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html"):
        write(tmp_path, "new")


def test_two_runs_cannot_share_a_folder(tmp_path):
    with staged(tmp_path), pytest.raises(InputError, match="another run"):
        write(tmp_path, "new")


def test_nothing_is_trained_into_a_folder_that_ray_will_delete(tmp_path, monkeypatch):
    from ray._private.runtime_env.working_dir import WorkingDirPlugin

    monkeypatch.chdir(WorkingDirPlugin(str(tmp_path), None)._resources_dir)
    with pytest.raises(InputError, match="Ray deletes"):
        write(pathlib.Path("runs/study"), "new")
