"""The report object."""

import io
from copy import deepcopy
from html import escape
from pathlib import Path

from rich.console import Console

from dataprep.core.aliases import Json, PathLike
from dataprep.core.wording import percent
from dataprep.errors import DataprepError
from dataprep.options import GateOptions, flag
from dataprep.reporting.statistics import Statistics
from dataprep.reporting.views import terminal


class Report:
    """Figures about a dataset and its plan. It prints as text, and a notebook shows its page.

    Attributes:
        failed_gates: A sentence for each of `max_truncated` and `max_rejected` that is exceeded.
    """

    def __init__(
        self, statistics: Statistics, gates: GateOptions, is_audit: bool, fit: Json | None
    ) -> None:
        self._statistics: Statistics | None = statistics
        self._figures, self._is_audit = statistics.summary(), is_audit
        if fit:
            self._figures |= {"fit": fit, "warnings": self._figures["warnings"] + fit["warnings"]}
        rows = self._figures["rows"]
        self.failed_gates = [
            f"Failed: {percent(rows[kind] / rows['read'])} of rows are {kind} ({rows[kind]:,}), "
            f"over {flag(name)} {limit:g}."
            for name, limit in gates.changed().items()
            if rows[kind := name.removeprefix("max_")] / rows["read"] > limit
        ]
        self._figures["failed_gates"] = self.failed_gates
        if is_audit:
            self._complete()  # an audit's ledger is about to be deleted

    def _complete(self) -> Json:
        """A plain build doesn't wait for the sections that it won't print."""
        if self._statistics is not None:
            self._figures |= self._statistics.details(self._figures)
            self._statistics = None
        return self._figures

    def to_dict(self) -> Json:
        """What `--json` prints."""
        return deepcopy(self._complete())

    def to_html(self, path: PathLike | None = None) -> str:
        """The page, which is also written to `path` if one is given."""
        from dataprep.reporting.views.html import render_page

        page = render_page(self._complete())
        if path is not None:
            try:
                Path(path).write_text(page, encoding="utf-8")
            except OSError as error:
                raise DataprepError(
                    f"{path}: {error.strerror}. Name another file for the page."
                ) from None
        return page

    def to_text(self, *, details: bool = False) -> str:
        text = io.StringIO()
        self._print(
            terminal.make_console(file=text, width=80, force_jupyter=False, color_system=None),
            details,
        )
        return text.getvalue()

    def _print(self, console: Console, details: bool) -> None:
        figures = self._complete() if details else self._figures
        terminal.print_report(console, figures, self._is_audit, details)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        # In a frame, so that the page's style and the notebook's leave each other alone.
        style = "width: 100%; height: 80vh; border: 0"
        page = escape(self.to_html())
        return f'<iframe sandbox title="dataprep" style="{style}" srcdoc="{page}"></iframe>'
