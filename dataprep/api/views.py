"""The terminal views that the commands print."""

from dataprep.reporting.views.fit import print_fit
from dataprep.reporting.views.rows import print_rows
from dataprep.reporting.views.terminal import make_console

__all__ = ["make_console", "print_fit", "print_rows"]
