"""The `tasep-torch` command. Torch loads only once the arguments are read."""

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ..core.files import refuse_existing


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, TypeError, MemoryError, OSError, RuntimeError) as error:
        sys.exit(f"tasep-torch: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tasep-torch", description="Simulate traffic and identify its species.", fromfile_prefix_chars="@"
    )
    parser.convert_arg_line_to_args = str.split  # type: ignore[assignment]
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--seed", type=int, help="from 0 to 2**64 - 1")
    common.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")

    def command(run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        added = commands.add_parser(
            run.__name__.strip("_"), help=run.__doc__, description=run.__doc__, parents=[common]
        )
        added.set_defaults(run=run)
        return added

    command(_demo).add_argument("--out", type=Path, help="the picture (default: tasep-demo.png, numbered if taken)")

    add = command(_simulate).add_argument
    add("--out", type=Path, required=True, help="a folder; the same command resumes it")
    add("--model", choices=["open", "ring", "step"], default="open")
    add("--length", type=int, required=True)
    add("--particles", type=int, required=True)
    add("--lattices", type=int, default=1)
    add("--hops", type=int, help="that each particle makes on a ring")
    add("--alpha", type=float, help="the entry probability or rate of an open lane")
    add("--beta", type=float, help="replaces the last hop's in an open lane")
    add("--hop", type=float, nargs="+", default=[1.0], help="one for each species")
    add("--mix", type=float, nargs="+", help="one share for each species")
    add("--site-rates", type=float, nargs="+", help="one factor for each hop; @FILE reads them from a file")
    add("--particle-size", type=int, default=1)
    add("--update", choices=["parallel", "continuous"], default="parallel")
    add("--chunk", type=int, help="the lattices in each file")

    add = command(_identify).add_argument
    add("file", type=Path, help="CSV, TSV, PeTrack text, Parquet, SUMO floating-car XML, or a 0/1 diagram")
    add("--out", type=Path, help="the CSV of labels to write (default: standard output)")
    add("--plot", type=Path, help="a picture of the tracks, coloured by species")
    add("--species", type=int, help="how many there are (default: found from the data)")
    for role in "id", "time", "position", "x", "y", "lane":
        add(f"--{role}", metavar="COLUMN", help=f"the column of {role}")

    add = command(_bench).add_argument
    add("--out", type=Path, help="a JSON file for the results")
    add("--compare", type=Path, nargs=2, metavar="JSON", help="compare two such files, and time nothing")
    add("--only", nargs="+", default=[""], metavar="WORD", help="time only the jobs with one of these in their names")
    return parser


def _demo(options: argparse.Namespace) -> None:
    """Simulate the paper's traffic, identify it, and draw it."""
    names = (Path(f"tasep-demo{f'-{n}' if n > 1 else ''}.png") for n in itertools.count(1))
    picture = _new_picture(options.out or next(name for name in names if not name.exists()))
    from .demo import run_demo

    run_demo(picture, options.seed or 0, options.device)


def _simulate(options: argparse.Namespace) -> None:
    """Stream a run to a folder of Parquet files. Under torchrun the ranks share it."""
    if (options.model == "open") == (options.alpha is None) or (options.model != "open" and options.beta is not None):
        raise ValueError("An open lane needs --alpha, and only it takes --alpha and --beta.")
    from .. import TASEP, Ring, Step, simulate_to

    shared = {
        name: getattr(options, name) for name in ("length", "hop", "mix", "site_rates", "particle_size", "update")
    }
    job = {name: getattr(options, name) for name in ("lattices", "hops", "chunk", "seed", "device")}
    if options.model == "ring":
        simulate_to(options.out, Ring(particles=options.particles, **shared), **job)
    else:
        model = Step(**shared) if options.model == "step" else TASEP(alpha=options.alpha, beta=options.beta, **shared)
        simulate_to(options.out, model, options.particles, **job)


def _identify(options: argparse.Namespace) -> None:
    """Tell the species of each vehicle in a file of trajectories."""
    if options.out:
        refuse_existing(options.out)
    picture = options.plot and _new_picture(options.plot)
    from .. import identify_tracks
    from ..plots import save

    given = {name: getattr(options, name) for name in ("id", "time", "position", "x", "y", "lane", "species", "device")}
    found = identify_tracks(options.file, **given, seed=options.seed or 0)
    print(found, file=sys.stdout if options.out else sys.stderr)
    if options.out:
        found.to_csv(options.out)
    else:
        sys.stdout.write(found.csv_text())
    if picture:
        save(found.plot(), picture)


def _bench(options: argparse.Namespace) -> None:
    """Measure this machine's throughput, in about a minute."""
    if options.out:
        refuse_existing(options.out)
    from . import bench

    if options.compare:
        print(bench.compare(*options.compare))
    else:
        bench.run(options.only, options.out, options.seed or 0, options.device)


def _new_picture(path: Path) -> Path:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{path} names no format that is known; end it in .png, .svg or .pdf.")
    refuse_existing(path)
    return path
