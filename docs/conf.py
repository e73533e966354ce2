"""Builds the site: ``sphinx-build --fail-on-warning docs build/docs``."""

import logging
import os
import sysconfig

from qiskit_qccnn import __version__

# Otherwise the theme turns on every library's INFO messages.
logging.basicConfig(level=logging.WARNING)

project = "qiskit_qccnn"
release = __version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3

# Each tutorial runs in an empty temporary folder, with this environment's commands and no data.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
os.environ.pop("QCCNN_DATA_DIR", None)
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_merge_streams = True
nb_output_stderr = "warn"

autodoc_default_options = {"members": True, "exclude-members": "model_config"}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
