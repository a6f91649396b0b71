"""The window. No other package uses Qt."""

import os

# PySide would build each class at its first use, and crashes if two threads do so at once. Pages are
# imported off the GUI thread, and pyqtgraph's import touches every class. It costs a tenth of a second.
os.environ["PYSIDE6_OPTION_LAZY"] = "0"
