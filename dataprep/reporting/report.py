"""One report: its figures, the gates that they fail, and the ways to show them."""

from rich.console import Console

from dataprep.errors import DataprepError
from dataprep.options.declarations import GateOptions
from dataprep.options.option import flag
from dataprep.reporting.statistics import Statistics
from dataprep.reporting.views import terminal
from dataprep.support.aliases import Json, PathLike
from dataprep.support.outputs import Output
from dataprep.support.wording import percent


class ReportFigures:
    """`figures` starts with the sections that every view shows, and `complete` adds the others."""

    def __init__(
        self, statistics: Statistics, gates: GateOptions, is_audit: bool, fit: Json | None
    ) -> None:
        self._statistics: Statistics | None = statistics
        self.figures, self._is_audit = statistics.summary(), is_audit
        self._command_to_share = statistics.command_to_share
        if fit:
            self.figures |= {"fit": fit, "warnings": self.figures["warnings"] + fit["warnings"]}
        unseen = sum(s["set_aside"] for s in self.figures["steps"] if s["name"] == "--sample")
        if is_audit and unseen:
            self.figures["warnings"].append(
                f"This audit is of a sample, and has not seen the longest row if that is among the "
                f"other {unseen:,}. Its worst batch holds for the sample alone: leave out --sample "
                "before you train on all rows."
            )
        rows = self.figures["rows"]
        self.failed_gates = [
            f"Failed: {percent(rows[kind] / rows['read'])} of rows are {kind} ({rows[kind]:,}), "
            f"over {flag(name)} {limit:g}."
            for name, limit in gates.non_defaults().items()
            if rows[kind := name.removeprefix("max_")] / rows["read"] > limit
        ]
        self.figures["failed_gates"] = self.failed_gates
        if is_audit:
            self.complete()  # an audit's ledger is about to be deleted

    def complete(self) -> Json:
        """All the figures. Some are slow to find, and a plain build doesn't print them."""
        if self._statistics is not None:
            self.figures |= self._statistics.details(self.figures)
            self._statistics = None
        return self.figures

    def to_html(self, path: PathLike | None, overwrite: bool = False) -> str:
        from dataprep.reporting.views.html import render_page

        advised = {**self.figures["recommendation"], "command": self._command_to_share}
        page = render_page({**self.complete(), "recommendation": advised})
        if path is not None:
            output = Output.page(path, overwrite)
            try:
                output.check()
                output.path.write_text(page, encoding="utf-8")
            except OSError as error:
                raise DataprepError(
                    f"{path}: {error.strerror}. Name another file for the page."
                ) from None
        return page

    def print(self, console: Console, details: bool) -> None:
        figures = self.complete() if details else self.figures
        terminal.print_report(console, figures, self._is_audit, details)
