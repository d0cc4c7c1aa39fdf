"""Finds the source code that a user's step depends on, so that editing it redoes the step."""

import ast
import contextlib
import inspect
import os
import sys
import sysconfig
import textwrap
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

_Import = ast.Import | ast.ImportFrom
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def step_code(step: object) -> str:
    """Returns the name of one of our classes, or else all the code that a user's class uses.

    That is the class, the statements of its module that it refers to, directly or through each
    other, and the whole of each local module that any of these imports.
    """
    cls = type(step)
    if not cls.__module__.startswith("clipkiln."):
        with contextlib.suppress(OSError, TypeError, SyntaxError):
            source, module = inspect.getsource(cls), sys.modules[cls.__module__]
            text, own = inspect.getsource(module), ast.parse(textwrap.dedent(source))
            used = _statements_used(own, ast.parse(text).body, cls.__name__)
            helpers = [ast.unparse(each) for each in used if not isinstance(each, _Import)]
            imported = _local_files([own, *used], module.__package__ or "")
            imported.discard(Path(inspect.getfile(cls)))
            modules = sorted(ast.unparse(ast.parse(path.read_bytes())) for path in imported)
            return "\n".join([source, *helpers, *modules])
    return cls.__name__


def imported_files(path: str, package: str) -> list[str]:
    """Returns the local modules that a local file in `package` imports, directly or not."""
    if not path.endswith(".py") or is_installed(path):
        return []
    found = _local_files([ast.parse(Path(path).read_bytes())], package)
    return sorted(map(str, found - {Path(path)}))


def _statements_used(start: ast.AST, statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """Returns the module's statements that bind or change a name which `start` depends on."""
    others = [s for s in statements if not (isinstance(s, ast.ClassDef) and s.name == name)]
    wanted, used = _names(start), set[ast.stmt]()
    while new := [s for s in others if s not in used and _bound_names(s) & {*wanted, "*"}]:
        used.update(new)
        wanted.update(*map(_names, new))
    return [statement for statement in others if statement in used]


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _bound_names(tree: ast.AST) -> set[str]:
    """Returns the names that a statement defines, assigns to, or calls a method on."""
    if isinstance(tree, _Definition):
        return {tree.name}
    if isinstance(tree, _Import):
        return {alias.asname or alias.name.partition(".")[0] for alias in tree.names}
    if isinstance(tree, ast.If) and "__name__" in _names(tree.test):
        return set()
    if isinstance(tree, ast.Expr) and isinstance(tree.value, ast.Call):
        return _names(tree.value.func)
    if isinstance(getattr(tree, "ctx", None), ast.Store):
        return _names(tree)
    return set[str]().union(*map(_bound_names, ast.iter_child_nodes(tree)))


def _local_files(trees: Iterable[ast.AST], package: str) -> set[Path]:
    """Follows imports into the user's own folders, and into the step's own package."""
    found: set[Path] = set()
    waiting = [name for tree in trees for name in _imported_names(tree, package)]
    while waiting:
        for path, its_package in _module_files(waiting.pop(), package.partition(".")[0]):
            if path not in found:
                found.add(path)
                waiting += _imported_names(ast.parse(path.read_bytes()), its_package)
    return found


def _imported_names(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _module_files(name: str, own_package: str) -> Iterator[tuple[Path, str]]:
    """Yields the file and package of each local module along a dotted name, importing none."""
    parts, folders = name.split("."), [*sys.path, os.getcwd()]
    for depth, part in enumerate([] if parts[0] == "clipkiln" else parts):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return
        folders, origin = list(spec.submodule_search_locations or []), spec.origin or ""
        if origin.endswith(".py") and (parts[0] == own_package or not is_installed(origin)):
            yield Path(origin), ".".join(parts[: depth + bool(folders)])


def is_installed(path: str) -> bool:
    """Whether a module's file belongs to Python or to an installed library."""
    in_libraries = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return in_libraries or Path(path).is_relative_to(sysconfig.get_path("stdlib"))
