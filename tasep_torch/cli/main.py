"""The `tasep-torch` command: its arguments, and the call that each subcommand makes.

Torch loads only once the arguments have been read and checked, so that `--help` and mistakes are answered at once.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..core.files import refuse_existing

if TYPE_CHECKING:
    from .. import TASEP, Ring, Step

_INTERRUPTED = 130  # the shell's exit status after Ctrl-C
_COLUMN_ROLES = "id", "time", "position", "x", "y", "latitude", "longitude", "lane", "run"
_READING_OPTIONS = {
    "table": "the sheet, the table or the file in a zip, if there are several",
    "time_format": "a pattern of strptime, or hhmmss, hhmmssfff or number",
    "decimal": "the decimal mark, where the numbers do not show it",
    "encoding": "that of a text file (default: UTF-8, UTF-16 or Windows-1252)",
}
_PICTURE_FORMATS = (".png", ".svg", ".pdf")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. An error ends it with one line of text, and no traceback."""
    options = _parser().parse_args(arguments)
    try:
        options.carry_out(options)
    except (ValueError, TypeError, MemoryError, OSError, RuntimeError) as error:
        sys.exit(f"tasep-torch: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, help="the picture (default: tasep-demo.png, numbered if taken)")


def _demo(options: Namespace) -> None:
    picture = options.out or _unused_demo_picture()
    _check_new_picture(picture)
    from .demo import run_demo

    run_demo(picture, options.seed or 0, options.device)


def _unused_demo_picture() -> Path:
    path = Path("tasep-demo.png")
    number = 1
    while path.exists():
        number += 1
        path = Path(f"tasep-demo-{number}.png")
    return path


def _check_new_picture(path: Path) -> None:
    if path.suffix.lower() not in _PICTURE_FORMATS:
        raise ValueError(f"{path} names no format that is known; end it in .png, .svg or .pdf.")
    refuse_existing(path)


def _simulate_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, help="a folder; the same command resumes it")
    add("--model", choices=["open", "ring", "step"], default="open")
    add("--length", type=int, required=True)
    add("--particles", type=int, required=True)
    add("--lattices", type=int, default=1)
    add("--hops", type=int, help="that each particle makes on a ring")
    add("--alpha", type=float, help="the entry probability or rate of an open lane")
    add("--beta", type=float, help="replaces the last hop's in an open lane")
    add("--species-beta", type=float, nargs="+", help="in place of --beta, one for each species")
    add("--hop", type=float, nargs="+", default=[1.0], help="one for each species")
    add("--mix", type=float, nargs="+", help="one share for each species")
    add("--site-rates", type=float, nargs="+", help="one factor for each hop; @FILE reads them from a file")
    add(
        "--species-site-rates",
        type=float,
        nargs="+",
        action="append",
        help="one species' own factor for each hop; give it once for each species, in the order of --hop",
    )
    add("--particle-size", type=int, default=1)
    add("--update", choices=["parallel", "continuous"], default="parallel")
    add("--chunk", type=int, help="the lattices in each file")


def _simulate(options: Namespace) -> None:
    _check_boundary_rates(options)
    _check_species_site_rates(options)
    from .. import simulate_to

    simulate_to(
        options.out,
        _model(options),
        particles=None if options.model == "ring" else options.particles,  # a ring holds its own
        lattices=options.lattices,
        hops=options.hops,
        chunk=options.chunk,
        seed=options.seed,
        device=options.device,
    )


def _check_boundary_rates(options: Namespace) -> None:
    is_open = options.model == "open"
    lacks_alpha = is_open and options.alpha is None
    boundary_rates = options.alpha, options.beta, options.species_beta
    has_needless_rate = not is_open and any(rate is not None for rate in boundary_rates)
    if lacks_alpha or has_needless_rate:
        raise ValueError("An open lane needs --alpha, and only it takes --alpha, --beta and --species-beta.")


def _check_species_site_rates(options: Namespace) -> None:
    rows = options.species_site_rates
    if rows is not None and [len(row) for row in rows] != [options.length] * len(options.hop):
        raise ValueError(
            f"Give --species-site-rates once for each of the {len(options.hop)} species of --hop, "
            f"with {options.length} factors each time."
        )


def _model(options: Namespace) -> "TASEP | Ring | Step":
    from .. import TASEP, Ring, Step

    shared = {
        "length": options.length,
        "hop": options.hop,
        "mix": options.mix,
        "site_rates": options.site_rates,
        "species_site_rates": options.species_site_rates,
        "particle_size": options.particle_size,
        "update": options.update,
    }
    if options.model == "ring":
        return Ring(particles=options.particles, **shared)
    if options.model == "step":
        return Step(**shared)
    return TASEP(alpha=options.alpha, beta=options.beta, species_beta=options.species_beta, **shared)


def _identify_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="tracks or a diagram: text, a workbook, Parquet, SQLite or SUMO's XML, packed or not")
    add("--out", type=Path, help="the CSV of labels to write (default: standard output)")
    add("--plot", type=Path, help="a picture of the tracks, coloured by species")
    add("--species", type=int, help="how many there are (default: found from the data)")
    for role in _COLUMN_ROLES:
        add(f"--{role}", metavar="COLUMN", help=f"the column of the {role}, by its name or its number from 1")
    for name, meaning in _READING_OPTIONS.items():
        add(f"--{name.replace('_', '-')}", help=meaning)


def _identify(options: Namespace) -> None:
    if options.out:
        refuse_existing(options.out)
    if options.plot:
        _check_new_picture(options.plot)
    from .. import identify_tracks

    reading = {name: getattr(options, name) for name in (*_COLUMN_ROLES, *_READING_OPTIONS)}
    found = identify_tracks(
        options.file, species=options.species, seed=options.seed or 0, device=options.device, **reading
    )
    if options.out:
        print(found)
        found.to_csv(options.out)
    else:
        print(found, file=sys.stderr)  # which keeps standard output a clean CSV
        sys.stdout.write(found.csv_text())
    if options.plot:
        from .. import plots

        plots.save(found.plot(), options.plot)


def _bench_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, help="a JSON file for the results")
    add("--compare", type=Path, nargs=2, metavar="JSON", help="compare two such files, and time nothing")
    add("--only", nargs="+", metavar="WORD", help="time only the jobs with one of these in their names")


def _bench(options: Namespace) -> None:
    if options.out:
        refuse_existing(options.out)
    from .bench.reports import compare_reports, read_report, write_report

    if options.compare:
        first, second = options.compare
        print(compare_reports(read_report(first), read_report(second)))
        return
    from .bench.run import run_bench

    report = run_bench(options.only, options.seed or 0, options.device)
    if options.out:
        write_report(report, options.out)


class _Subcommand(NamedTuple):
    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], None]


_SUBCOMMANDS = {
    "demo": _Subcommand("Simulate the paper's traffic, identify it, and draw it.", _demo_arguments, _demo),
    "simulate": _Subcommand(
        "Stream a run to a folder of Parquet files. Under torchrun the ranks share it.", _simulate_arguments, _simulate
    ),
    "identify": _Subcommand(
        "Tell the species of each vehicle in a file of trajectories.", _identify_arguments, _identify
    ),
    "bench": _Subcommand("Measure this machine's throughput, in about a minute.", _bench_arguments, _bench),
}


class _Parser(ArgumentParser):
    def convert_arg_line_to_args(self, arg_line: str) -> list[str]:
        """A line of an @FILE may hold many arguments, such as a row of site rates."""
        return arg_line.split()


def _parser() -> ArgumentParser:
    parser = _Parser(
        prog="tasep-torch", description="Simulate traffic and identify its species.", fromfile_prefix_chars="@"
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, subcommand in _SUBCOMMANDS.items():
        subparser = subparsers.add_parser(name, help=subcommand.summary, description=subcommand.summary)
        subparser.add_argument("--seed", type=int, help="from 0 to 2**64 - 1")
        subparser.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")
        subcommand.add_arguments(subparser)
        subparser.set_defaults(carry_out=subcommand.run)
    return parser
