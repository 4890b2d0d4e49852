"""Sphinx's settings for the manual, which `make docs` builds."""

import inspect
import re
from importlib import import_module
from importlib.metadata import version as installed_version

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
# Otherwise a field that is listed under `Attributes:` would be described twice, which is an error.
napoleon_use_ivar = True
python_maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"


# Inherited members are listed, but not those of Python's own base classes.
CLASS_OPTIONS = """
   :members:
   :undoc-members:
   :show-inheritance:
   :inherited-members: BaseException, dict, object, str, tuple"""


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
            elif inspect.isclass(member):
                classes.append(f".. autoclass:: {path}{CLASS_OPTIONS}")
            else:
                # `autodata` would show the docstring of the constant's type.
                constants.append(f".. data:: {name}\n   :value: {object_description(member)}")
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
