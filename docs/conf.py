"""Sphinx's settings for the manual, which `make docs` builds."""

import inspect
import re
import sys
from importlib import import_module
from importlib.metadata import version as installed_version
from typing import get_origin, is_typeddict

from sphinx.pycode import ModuleAnalyzer
from sphinx.util.inspect import object_description

project = "daemon-eval"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]

# Headings get the same anchors as on GitHub, so one link works in both places.
myst_heading_anchors = 4
# Typographic dashes would turn a flag such as --help into something that cannot be pasted.
smartquotes = False

# Docstrings mark code with single backticks, as Markdown does.
default_role = "literal"
autodoc_member_order = "groupwise"
autodoc_preserve_defaults = True
# The fields under `Attributes:` make one compact list, like the arguments under `Args:`.
napoleon_use_ivar = True
python_maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"


def class_entry(module, name):
    """List a class's documented members, except those that a public or built-in base lists.

    A method whose docstring has `:meta private:` is for the core alone, and is left out.
    """
    public = [*module.__all__, "BaseException", "dict", "object", "str", "tuple"]
    bases = [base.__name__ for base in getattr(module, name).__mro__[1:] if base.__name__ in public]
    return (
        f".. autoclass:: {module.__name__}.{name}\n   :members:\n   :show-inheritance:\n"
        f"   :inherited-members: {', '.join(bases)}"
    )


def constant_entry(module, name):
    """Describe a constant by the `#:` comment where it is defined, which `autodata` would miss."""
    value = getattr(module, name)
    comments = (
        ModuleAnalyzer.for_module(source).find_attr_docs().get(("", name))
        for source, loaded in list(sys.modules.items())
        if source.startswith("daemon_eval.") and vars(loaded).get(name) is value
    )
    shown = "" if callable(value) and not get_origin(value) else object_description(value)
    lines = [f".. data:: {name}", f":value: {shown}", "", *next(filter(None, comments), [])]
    return "\n   ".join(lines)


def list_public_names(app, page, source):
    """Follow each `automodule` with an entry for every name in the module's `__all__`.

    Its own `:members:` would silently skip constants, and names that are imported lazily.
    """

    def with_entries(match):
        module = import_module(match[1])
        functions, classes, constants = [], [], []
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(inspect.unwrap(member)):
                functions.append(f".. autofunction:: {path}")
            elif is_typeddict(member):
                # Its docstring explains its keys, which `:members:` would list again.
                classes.append(f".. autoclass:: {path}")
            elif inspect.isclass(member):
                classes.append(class_entry(module, name))
            else:
                constants.append(constant_entry(module, name))
        return "\n\n".join([match[0], *functions, *classes, *constants])

    source[0] = re.sub(r"^\.\. automodule:: (\S+)$", with_entries, source[0], flags=re.MULTILINE)


def add_sidebar(app, page, source):
    """Build the sidebar from the lists in index.md, which GitHub can then show as they are."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.splitlines()[0]
        pages = "\n".join(re.findall(r"^- \[.+?\]\((.+?)\.md\)", section, re.MULTILINE))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def link_to_contributing(app, page, source):
    """Point links at the site's copy of CONTRIBUTING.md, which lies outside this folder."""
    source[0] = source[0].replace("](../CONTRIBUTING.md", "](contributing.md")


def setup(app):
    app.connect("source-read", list_public_names)
    app.connect("source-read", add_sidebar)
    app.connect("source-read", link_to_contributing)
