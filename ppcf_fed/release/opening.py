"""Opening a release from its folder, whole or not at all."""

import json
from pathlib import Path

from safetensors import SafetensorError

from ppcf_fed.errors import InputError
from ppcf_fed.frozen import unpack
from ppcf_fed.release import format_1
from ppcf_fed.release.model import (
    CHECKSUMS,
    EVALUATION,
    FORMAT_VERSION,
    LAYOUT,
    LEDGER,
    MANIFEST,
    WEIGHTS,
    Manifest,
    Model,
    Release,
    checksums,
)


def open_release(path: Path) -> Release:
    """The release in `path`, which is its own folder or that of the run that wrote it."""
    folder = path / "release" if (path / "release" / MANIFEST).is_file() else path
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{path}: no release here. Name the `release` folder that `ppcf run` wrote.")
    try:
        if (version := json.loads((folder / MANIFEST).read_bytes())["format_version"]) in (1, FORMAT_VERSION):
            return _read(folder, version)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{folder}: the release is damaged ({cause}). Copy it again, whole.") from None
    raise InputError(
        f"{folder}: the release has format {version}, and this is {FORMAT_VERSION}. Upgrade ppcf-fed."
    )


def _read(folder: Path, version: int) -> Release:
    files = {name: (folder / name).read_bytes() for name in (MANIFEST, LAYOUT, WEIGHTS)}
    records = {
        name: (folder / name).read_bytes() for name in (LEDGER, EVALUATION) if (folder / name).exists()
    }
    if version > 1 or (folder / CHECKSUMS).exists():
        _require_unchanged(files | records, (folder / CHECKSUMS).read_bytes())
    manifest = Manifest.model_validate_json(files[MANIFEST])
    release = Release(manifest, unpack(Model, files[LAYOUT], files[WEIGHTS]), records)
    if version == 1:
        release = format_1.migrated(release)
    # The id is of the stored bytes, so that it stays the same in every later version.
    vars(release)["files"] = files
    return release


def _require_unchanged(files: dict[str, bytes], stored: bytes) -> None:
    if differing := set(checksums(files).splitlines()) ^ set(stored.splitlines()):
        name = min(line.decode().rpartition(" ")[2] for line in differing)
        raise ValueError(f"{name[:60]} is missing, or does not match {CHECKSUMS}")
