"""Writes an __init__.pyi beside each public __init__.py of a built package.

Type checkers treat a typed package's imports as private, unless they are spelt `name as name`.
Deriving the stubs keeps that noise out of the source, and keeps them from going stale.
"""

import ast
import sys
from pathlib import Path


class _Stub(ast.NodeTransformer):
    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom | None:
        if not (node.module or "").startswith("taichi_like"):
            return node
        # Without the module's __getattr__, a misspelt name is an error.
        node.names = [alias for alias in node.names if alias.asname != "__getattr__"]
        for alias in node.names:
            if alias.name != "*":
                alias.asname = alias.asname or alias.name
        return node if node.names else None

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        docstring = node.body[:1] if ast.get_docstring(node) else []
        node.body = docstring or [ast.Expr(ast.Constant(...))]
        return node


def _renamed_imports(module: ast.Module) -> list[str]:
    """An assignment for each public `import a as b`, which a stub would not export."""
    lines = []
    for node in module.body:
        for alias in node.names if isinstance(node, ast.ImportFrom) else []:
            if alias.asname not in (None, alias.name) and not str(alias.asname).startswith("_"):
                lines.append(f"{alias.asname} = _{alias.asname}")
                alias.asname = f"_{alias.asname}"
    return lines


def write_stubs(package: Path) -> None:
    """Adds the stubs to the package in this folder."""
    for source in package.rglob("__init__.py"):
        if any(part.startswith("_") for part in source.parent.relative_to(package).parts):
            continue
        module = _Stub().visit(ast.parse(source.read_text()))
        assignments = _renamed_imports(module)
        source.with_suffix(".pyi").write_text("\n".join([ast.unparse(module), *assignments, ""]))


if __name__ == "__main__":
    write_stubs(Path(sys.argv[1]))
