"""The container: a zip file with a manifest that anyone can read, and a checksum."""

import hashlib
import json
import zlib
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

FORMAT = 2
MAX_BYTES = 2**30
_JSON_GROWTH = 16  # About how much more memory it takes once parsed.
_KIND = "fairbound model"
_MANIFEST, CERTIFICATE = "manifest.json", "certificate.json"
# What zipfile and json raise when bytes are cut off or changed.
_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


class Refused(ValueError):
    """Why a model cannot be saved, or a file loaded."""


class Contents(NamedTuple):
    versions: dict[str, str]
    members: dict[str, bytes]
    format: int = FORMAT


def check_size(size: int, share: int = 1) -> None:
    if size > (most := MAX_BYTES // share):
        raise Refused(f"It unpacks past the limit of {most >> 20:,} MiB. Use smaller trees.")


def write(path: Path, contents: Contents) -> None:
    manifest = {"kind": _KIND, "format": FORMAT, "versions": contents.versions}
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest | {"sha256": _sum(contents)}, indent=2))
        for name, data in contents.members.items():
            archive.writestr(name, data)


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        try:
            archive = ZipFile(file)
            check_size(sum(member.file_size for member in archive.infolist()))
            manifest = json.loads(_member(archive, _MANIFEST))
            if not isinstance(manifest, dict) or manifest["kind"] != _KIND:
                raise BadZipFile("The manifest is of something else.")
            if (found := manifest["format"]) not in range(1, FORMAT + 1):
                limit = f"this version of fairbound reads up to format {FORMAT}"
                raise Refused(f"It has format {found!r}, and {limit}. Upgrade fairbound.")
            members = {n: _member(archive, n) for n in set(archive.namelist()) - {_MANIFEST}}
            contents, recorded = Contents(manifest["versions"], members, found), manifest["sha256"]
        except Refused:
            raise
        except _DAMAGE as error:
            cause = "It is truncated or damaged, or is not a fairbound model file."
            raise Refused(f"{cause} Get a fresh copy of the file that was saved.") from error
    if recorded != _sum(contents):
        raise Refused("It was altered after it was saved: its checksum differs. Get a fresh copy.")
    return contents


def _member(archive: ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadZipFile("Other methods cannot be stopped at a size.")
    check_size(member.file_size, _JSON_GROWTH if name.endswith(".json") else 1)
    with archive.open(member) as file:
        return file.read(member.file_size)  # Without a size, zipfile inflates all that there is.


def _sum(contents: Contents) -> str:
    members = (data for _, data in sorted(contents.members.items()))
    parts = json.dumps(contents.versions, sort_keys=True).encode(), *members
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
