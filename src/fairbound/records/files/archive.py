"""The container: a zip file with a manifest that anyone can read, and a checksum."""

import hashlib
import io
import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

FORMAT = 2
MAX_BYTES = 2**30
_KIND = "fairbound model"
_MANIFEST, _CERTIFICATE, _MODEL = "manifest.json", "certificate.json", "model.skops"
# What zipfile and json raise when bytes are cut off or changed.
_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


class Refused(ValueError):
    """Why a model cannot be saved, or a file loaded."""


class Contents(NamedTuple):
    versions: dict[str, str]
    certificate: bytes
    model: bytes


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Refused(
            f"Unpacked, it is past the limit of {MAX_BYTES / 2**20:,.0f} MiB for a model file. "
            "Use fewer or shallower trees."
        )


def write(path: Path, contents: Contents) -> None:
    manifest = {"kind": _KIND, "format": FORMAT, "versions": contents.versions}
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest | {"sha256": _sum(contents)}, indent=2))
        archive.writestr(_CERTIFICATE, contents.certificate)
        archive.writestr(_MODEL, contents.model)


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        try:
            archive = ZipFile(file)
            check_size(sum(member.file_size for member in archive.infolist()))
            manifest = json.loads(_member(archive, _MANIFEST))
            _check_format(manifest)
            parts = _member(archive, _CERTIFICATE), _member(archive, _MODEL)
            contents, recorded = Contents(manifest["versions"], *parts), manifest["sha256"]
        except Refused:
            raise
        except _DAMAGE as error:
            raise Refused(
                "It is truncated or damaged, or is not a fairbound model file. Get a fresh copy "
                "of the file that `save` or `fairbound fit --out` wrote."
            ) from error
    if recorded != _sum(contents):
        raise Refused("It was altered after it was saved: its checksum differs. Get a fresh copy.")
    return contents


def plain_members(data: bytes) -> ZipFile:
    """Open the inner archive. It is not compressed, so it cannot grow past the limit."""
    archive = ZipFile(io.BytesIO(data))
    if any(member.compress_type != ZIP_STORED for member in archive.infolist()):
        raise Refused("It was altered after it was saved: it has a compressed inner archive.")
    return archive


def _member(archive: ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadZipFile("Other methods cannot be stopped at a size.")
    with archive.open(member) as file:
        return file.read(member.file_size)  # Without a size, zipfile inflates all that there is.


def _check_format(manifest: Any) -> None:
    if not isinstance(manifest, dict) or manifest["kind"] != _KIND:
        raise BadZipFile("The manifest is of something else.")
    if manifest["format"] not in range(1, FORMAT + 1):
        raise Refused(
            f"It has format {manifest['format']!r}, and this version of fairbound reads up to "
            f"format {FORMAT}. Upgrade fairbound."
        )


def _sum(contents: Contents) -> str:
    parts = json.dumps(contents.versions, sort_keys=True).encode(), *contents[1:]
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
