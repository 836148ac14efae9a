import ast
import graphlib
import re

import pytest

from tests.support import ROOT
from tf_agents_lite.algorithms.registry import ALGORITHMS

PACKAGE = ROOT / "tf_agents_lite"
# A part may import only from the lines above its own.
LAYERS = [
    {"errors", "data"},
    {"spaces"},
    {"config"},
    {"backend"},
    {"ops"},
    {"envs", "logs", "networks", "replay"},
    {"runs"},
    {"policies"},
    {"intrinsic", "bandits"},
    {"training"},
    {"algorithms", "analysis", "distributed"},
    {"experiment"},
    {"tuning"},
    {"api"},
    {"__init__", "__version__"},
    {"cli"},
    {"__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from ([*name, "__init__"][1] for name in names if name[0] == PACKAGE.name)


@pytest.mark.parametrize("part", sorted(LEVEL.keys() - {"__version__"}))
def test_imports_point_one_way(part):
    files = [*PACKAGE.glob(f"{part}/**/*.py"), *PACKAGE.glob(f"{part}.py")]
    assert files
    used = {name for path in files for name in imported_parts(path)} - {part}
    assert [name for name in used if LEVEL[name] >= LEVEL[part]] == []


def imported_modules(path, modules):
    """Those within functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in names)


def test_no_modules_import_each_other_in_a_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {name: set(imported_modules(path, modules)) for name, path in modules.items()}
    graphlib.TopologicalSorter(graph).prepare()  # its CycleError lists the circle


def test_every_part_has_a_place():
    assert {path.stem for path in PACKAGE.iterdir()} - {"__pycache__", "py"} <= LEVEL.keys()


def test_only_an_algorithm_s_home_asks_whether_it_is_running():
    names = "|".join(ALGORITHMS)
    probing = r'(isinstance|hasattr)\(settings,|getattr\(settings, "'
    asking = re.compile(rf'{probing}|[=!]= "({names})"|algorithms\.({names})\b')
    lists = (PACKAGE / "__init__.py", PACKAGE / "algorithms/registry.py")
    for path in PACKAGE.rglob("*.py"):
        if path.parent.name not in (*ALGORITHMS, "contextual") and path not in lists:
            assert not asking.search(path.read_text(encoding="utf-8")), path


def test_private_parts_of_tensorflow_are_used_in_one_file():
    private = re.compile(r"tf\.__internal__|tensorflow\.python|lite\.Interpreter|_inference_func")
    users = [x.name for x in PACKAGE.rglob("*.py") if private.search(x.read_text(encoding="utf-8"))]
    assert users == ["private_api.py"]
