"""Where the tests find their files."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION_1 = ROOT / "tests" / "data" / "version-1"
SHARED = ROOT.parent / "shared"  # public data and reference problems, which a clone lacks
