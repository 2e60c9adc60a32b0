"""Time and memory at ten times the rows: python -m benchmarks.scale SMALL LARGE [TOKENIZER]

Both are input files of one format. Also times `report` on the larger folder, and `--help`.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from benchmarks.corpus import SAMPLES
from dataprep.support.hub import DEFAULT_MODEL


def main(small: str, large: str, tokenizer: str = DEFAULT_MODEL) -> None:
    measure.print_machine()
    flags = "--tokenizer", tokenizer, "--max-len", 1536, "--workers", 2
    measure.dataprep("audit", SAMPLES / "support_en.csv", *flags)  # so that no library is cold
    with tempfile.TemporaryDirectory() as folder:
        for command in ("build", "audit"):
            runs = []
            for size, path in (("small", small), ("large", large)):
                out = ("--out", Path(folder, size)) if command == "build" else ()
                measure.preload(Path(path))
                runs.append(measure.dataprep(command, path, *flags, *out))
            few, many = runs
            print(
                f"{command} {Path(large).name}: {many.seconds:.1f} s, {many.megabytes:.0f} MB; "
                f"{many.seconds / few.seconds:.1f}× the time and "
                f"{many.megabytes / few.megabytes:.2f}× "
                f"the memory of {Path(small).name} ({few.seconds:.1f} s, {few.megabytes:.0f} MB)",
                flush=True,
            )
            for options in ((), ("--json",)) if command == "build" else ():
                report = measure.dataprep("report", Path(folder, "large"), *options)
                print(
                    f"report {' '.join(options)}: {report.seconds:.1f} s, "
                    f"{report.megabytes:.0f} MB; "
                    f"{report.seconds / many.seconds:.3f} of the build's time"
                )
    print(f"--help: {min(measure.dataprep('--help').seconds for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
