import ast

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "tf_agents_lite"
# A part may import only from the lines above its own.
LAYERS = [
    {"errors", "seeds", "rollout"},
    {"runtime", "spaces", "config", "processes"},
    {"ops"},
    {"envs", "networks"},
    {"rewards", "replay"},
    {"agents", "runs"},
    {"training"},
    {"analysis", "scaling"},
    {"resources", "transfer", "origins"},
    {"session", "checking"},
    {"planning"},
    {"resuming"},
    {"reading", "describing"},
    {"evaluate_run", "train_seeds"},
    {"announcing"},
    {"train_run", "export_run", "certify_run", "compare_runs", "record_run"},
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
            yield from (name[1] for name in names if name[0] == PACKAGE.name)


@pytest.mark.parametrize("part", sorted(LEVEL.keys() - {"__version__"}))
def test_imports_point_one_way(part):
    files = [*PACKAGE.glob(f"{part}/*.py"), *PACKAGE.glob(f"{part}.py")]
    assert files
    used = {name for path in files for name in imported_parts(path)} - {part}
    assert [name for name in used if LEVEL[name] >= LEVEL[part]] == []
