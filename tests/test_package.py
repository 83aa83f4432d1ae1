import shutil
import subprocess
import sys
import zipfile

import pytest

import loadstone
from benchmarks import processes
from tests.helpers import ROOT


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "statement",
    [
        "import loadstone.analytic",
        "import loadstone; loadstone.validate; loadstone.load",
        "from loadstone.cli import main; main(['--help'])",
        "import loadstone, numpy; loadstone.fit(numpy.eye(9, 4), 1, method='ml')",
    ],
)
def test_what_needs_no_sampler_imports_none(statement):
    run(sys.executable, "-c", f"{statement}; import sys; assert 'pytensor' not in sys.modules")


def test_every_public_name_exists_and_is_documented():
    from loadstone import sklearn

    for module in (loadstone, loadstone.analytic, loadstone.models, loadstone.plots, sklearn):
        assert all(getattr(module, name).__doc__ for name in module.__all__)


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_from_fresh_and_from_cached_code(tmp_path):
    code = """
        import loadstone
        from benchmarks import tables
        print(loadstone.fit(tables.bfi(), 5, seed=1).loadings.to_numpy().tolist())
    """
    assert processes.run(code, tmp_path)[1] == processes.run(code, tmp_path)[1]


def test_arviz_is_whole_after_nutpie_was_imported_without_it():
    code = """
        import sys, loadstone.models.sampling, nutpie
        assert "arviz" not in sys.modules
        held = sys.modules["nutpie.sample"].arviz
        import arviz
        print(int(held.from_dict is arviz.from_dict))
    """
    assert processes.run(code)[1] == 1


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", ROOT, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    run(shutil.which("uv"), "build", clone)  # uv builds the wheel from the sdist.
    return next(clone.glob("dist/*.whl"))


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_tree_under_one_name(clone, wheel):
    tracked = run("git", "ls-files", "analytic", "models", "src", cwd=clone).split()
    expected = {
        "loadstone/" + name.removeprefix("src/loadstone/")
        for name in tracked
        if not (clone / name).is_symlink()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info" not in name} == expected


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_beside_a_users_own_models_py(clone, wheel, tmp_path, source):
    uv, python = shutil.which("uv"), tmp_path / "env/bin/python"
    run(uv, "venv", "--python", sys.executable, tmp_path / "env")
    requirement = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    run(uv, "pip", "install", "--python", python, requirement, cwd=clone)
    for name in ("models.py", "analytic.py"):
        (tmp_path / name).write_text("MINE = True\n")
    assert "PASS" in run(python.with_name("loadstone"), "demo", cwd=tmp_path)
    run(python, "-c", "import models, loadstone.models; assert models.MINE", cwd=tmp_path)
