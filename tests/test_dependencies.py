import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.support.pages import ROOT

# Needed, though no module of ours imports them.
INDIRECT = {
    "httptools",  # by the part of uvicorn that we use, which does not require it
    "jgo",  # run in a child, to fetch Kafka
}


def normal(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def test_the_declared_dependencies_are_exactly_those_imported():
    modules = set()
    for file in (ROOT / "streams").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                modules |= {each.name.partition(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, "gangline"}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    sources = packages_distributions()
    # Stubs claim the names of the packages that they describe.
    imported = {
        normal(each)
        for module in modules
        for each in sources.get(module, [module])
        if "stubs" not in each and not each.startswith("types")
    }
    assert imported | INDIRECT == set(map(normal, declared))
