"""The `tasep-torch` command. Torch loads only once the arguments are read."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, MemoryError, OSError) as error:
        sys.exit(f"tasep-torch: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tasep-torch", description="Simulate traffic and identify its species.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="simulate the paper's traffic, identify it, and draw it")
    demo.add_argument("--out", type=Path, help="the picture to write (default: tasep-demo.png, numbered if taken)")
    demo.add_argument("--seed", type=int, default=0)
    demo.add_argument("--device", help="cpu or cuda (default: the GPU if there is one)")
    demo.set_defaults(run=_demo)
    return parser


def _demo(options: argparse.Namespace) -> None:
    names = (Path(f"tasep-demo{f'-{n}' if n > 1 else ''}.png") for n in itertools.count(1))
    picture = options.out or next(name for name in names if not name.exists())
    if picture.exists():
        raise ValueError(f"{picture} exists; remove it, or give --out another name.")
    if not picture.suffix:
        raise ValueError(f"{picture} names no format; end --out in .png, .svg or .pdf.")
    from .demo import run_demo

    run_demo(picture, options.seed, options.device)
