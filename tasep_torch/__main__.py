"""`python -m tasep_torch` is the `tasep-torch` command."""

from .cli.main import main

main()
