import ast
import dataclasses
import inspect
import re
import shutil
import subprocess
import sys
import textwrap
import zipfile

import pytest

from benchmarks import processes
from tests.helpers import ROOT
from tests.promises import surface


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


def has_its_own_docstring(value):
    """Look in the source: Python makes up a docstring for a dataclass or a named tuple."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(value)))
    return bool(ast.get_docstring(tree if inspect.ismodule(value) else tree.body[0]))


def test_a_made_up_docstring_does_not_count():
    @dataclasses.dataclass
    class Undocumented:
        value: int

    assert Undocumented.__doc__
    assert not has_its_own_docstring(Undocumented)


@pytest.mark.parametrize("path", dict(surface.public_objects()))
def test_a_public_name_and_its_methods_are_documented_and_in_the_reference(path):
    value = dict(surface.public_objects())[path]
    assert has_its_own_docstring(value)
    for name, member in surface.members(value) if inspect.isclass(value) else ():
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if inspect.isroutine(function) and not name.startswith("_"):
            assert has_its_own_docstring(function), name
    reference = (ROOT / "docs/api.md").read_text()
    module = path.rpartition(".")[0]
    assert re.search(rf":: {path}(\(\))?\n|automodule:: {module}\n", reference)


def test_no_module_reaches_into_the_private_members_of_another():
    for path in [
        *ROOT.glob("src/**/*.py"),
        *ROOT.glob("analytic/**/*.py"),
        *ROOT.glob("models/**/*.py"),
    ]:
        text = path.read_text()
        used = re.findall(r"(?<!self)\.(_[a-z]\w*)|^from .* import .*\b(_\w+)", text, re.MULTILINE)
        for name in {"".join(each) for each in used} - {
            "_replace",
            "_asdict",
            "_make",
            "_fields",
            "_meta",
        }:
            assert re.search(rf"(self\.|def ){name}\b", text), f"{path.name} uses {name}"


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_from_fresh_and_from_cached_code(tmp_path):
    code = """
        import loadstone
        from benchmarks import tables
        print(loadstone.fit(tables.bfi(), 5, seed=1).loadings.to_numpy().tolist())
    """
    assert processes.run(code, tmp_path)[1] == processes.run(code, tmp_path)[1]


@pytest.mark.slow
def test_no_stand_in_takes_the_place_of_another_library():
    code = """
        import sys, loadstone.sampling.nuts
        print(int(sys.modules["nutpie.sample"].arviz is sys.modules.get("arviz")))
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
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.study)])
def test_an_install_runs_the_demo_beside_a_users_own_models_py(clone, wheel, tmp_path, source):
    uv, python = shutil.which("uv"), tmp_path / "env/bin/python"
    run(uv, "venv", "--python", sys.executable, tmp_path / "env")
    requirement = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    run(uv, "pip", "install", "--python", python, requirement, cwd=clone)
    for name in ("models.py", "analytic.py"):
        (tmp_path / name).write_text("MINE = True\n")
    assert "PASS" in run(python.with_name("loadstone"), "demo", cwd=tmp_path)
    run(python, "-c", "import models, loadstone.models; assert models.MINE", cwd=tmp_path)
