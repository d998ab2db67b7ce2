"""What the scripts that export models from the hub have in common."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path


def export_missing(paths: dict[str, Path], export: Callable[[str, Path], None]) -> None:
    """Exports each variant to its path, with its weights beside it, unless it is there."""
    for variant, path in paths.items():
        if path.exists():
            continue
        print(f"exporting {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            export(variant, Path(folder, path.name))
            # The weights move before the file that names them, which marks a finished export.
            for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
                file.rename(path.parent / file.name)


def parse_request(
    description: str, names: Collection[str], variants: Collection[str]
) -> tuple[list[str], list[str]]:
    """The models and the variants that the command line asks for."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=names)
    parser.add_argument("--variant", action="append", choices=variants, help="default: model")
    arguments = parser.parse_args()
    return arguments.names, arguments.variant or ["model"]
