"""The `tasep-torch` command."""
