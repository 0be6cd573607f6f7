"""`samebits doctor`."""

from __future__ import annotations

from itertools import groupby

import click


@click.command()
@click.option("--rehearse-cuda", is_flag=True, help="Run the trials for a GPU in the rehearsal.")
def doctor(rehearse_cuda: bool) -> int:
    """Print what a bug report needs: versions, which hooks work, and how files are protected.

    On a CUDA device it also tries the table of hazards, the kernels and the digest.

    Exits 0 when all that is installed works, and 1 when something does not.
    """
    from samebits.report.words import count, printable
    from samebits.workflows.doctor import examine

    faults = 0
    for section, lines in groupby(examine(rehearse_cuda), lambda line: line.section):
        click.echo(printable(section))
        for line in lines:
            click.echo(printable(f"  {'FAULT, ' * line.is_fault}{line.name}: {line.value}"))
            faults += line.is_fault
    click.echo(f"{count(faults, 'fault')} found")
    return 1 if faults else 0
