"""Sphinx's settings for the API reference. `scripts/api-reference` builds it."""

import enum
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.ext.autodoc import ClassDocumenter

project = "taichi_like"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_markdown_builder"]
root_doc = "runtime"
default_role = "literal"
highlight_language = "python"
smartquotes = False
rst_prolog = ":orphan:\n"  # docs/reference.md is the table of contents

# Nearly every annotation is Any, so the docstrings say what each argument takes.
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_member_order = "alphabetical"
napoleon_use_rtype = False
markdown_anchor_signatures = True


class _ClassByPublicName(ClassDocumenter):
    """Documents a class in full under a name such as `ti.ref`, and not as a mere alias."""

    def import_object(self, raiseerror: bool = False) -> bool:
        is_found = super().import_object(raiseerror)
        self.doc_as_attr = False
        return is_found


def _hide_inherited_signatures(
    app: Sphinx, what: str, name: str, member: Any, *details: Any
) -> tuple[str, None] | None:
    """Those of enumerations and exceptions are Python's own, and vary with its version."""
    is_pythons = isinstance(member, type) and issubclass(member, enum.Enum | Exception)
    return ("", None) if is_pythons else None


def _use_short_names(app: Sphinx, document: nodes.document) -> None:
    """Shows `ti.field` for `taichi_like.field`, and gives each method its class's name."""
    for signature in document.findall(addnodes.desc_signature):
        module = signature["module"].replace("taichi_like", "ti")
        owner = signature["fullname"].rpartition(".")[0]
        for old in list(signature.findall(addnodes.desc_addname)):
            signature.remove(old)
        prefix = f"{module}.{owner}." if owner else f"{module}."
        name = signature.first_child_matching_class(addnodes.desc_name)
        signature.insert(name, addnodes.desc_addname(prefix, prefix))


def setup(app: Sphinx) -> None:
    app.add_autodocumenter(_ClassByPublicName, override=True)
    app.connect("autodoc-process-signature", _hide_inherited_signatures)
    app.connect("doctree-read", _use_short_names)
