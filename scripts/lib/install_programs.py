"""Install the conda-forge packages that a file lists into a folder."""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(listing: Path, prefix: Path) -> None:
    specs = listing.read_text().split()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
