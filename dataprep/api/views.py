"""The terminal views that the commands print."""

from dataprep.reporting.views.fit import NO_SCRIPT, print_reasons, print_verdict
from dataprep.reporting.views.progress import progress_bar
from dataprep.reporting.views.terminal import make_console, print_rows

__all__ = [
    "NO_SCRIPT",
    "make_console",
    "print_reasons",
    "print_rows",
    "print_verdict",
    "progress_bar",
]
