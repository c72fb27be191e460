"""The one rule for outputs: a file is replaced only if dmgpy wrote it and nobody has edited it. Any other is kept.

Each folder of outputs has a hidden ledger, with the SHA-256 of every file as dmgpy wrote it. If the ledger is lost,
files are kept that need not have been, and nothing worse happens.
"""

import hashlib
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import BinaryIO

import orjson

from dmgpy.files.drafts import creating, draft_of, hidden_name, locked, writing

LEDGER, LOCK, LOCK_SECONDS = ".dmgpy-outputs.json", ".dmgpy-outputs.lock", 60

_logger = logging.getLogger(__name__)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def numbered(name: str | Path) -> Iterator[Path]:
    """NAME, NAME2, NAME3, ..."""
    yield Path(name)
    yield from (Path(f"{name}{number}") for number in count(2))


@dataclass(frozen=True)
class Draft:
    """A complete file under a hidden name."""

    path: Path
    sha256: str


@dataclass
class Ledger:
    """A folder's outputs, while they are being changed. Every change is a renaming, so that it can be undone."""

    hashes: dict[str, str]
    notices: list[str] = field(default_factory=list)
    renamings: list[tuple[Path, Path]] = field(default_factory=list)
    discarded: list[Path] = field(default_factory=list)

    def is_unedited(self, path: Path) -> bool:
        """Whether dmgpy wrote this file, and it is as it was then."""
        return path.name in self.hashes and _has_hash(path, self.hashes[path.name])

    def move(self, source: Path, target: Path) -> None:
        """Give a file another name in its folder."""
        self.remove([target])
        self._rename(source, target)

    def remove(self, paths: Collection[Path]) -> None:
        """Free the names of files that belong together. Unless all are unedited, all are kept as backups."""
        present = [path for path in paths if path.is_file()]
        if edited := [path for path in present if not self.is_unedited(path)]:
            self._back_up(present, edited)
        else:
            self._discard(present)

    def install(self, drafts: Mapping[Path, Draft], obsolete: Collection[Path] = ()) -> None:
        """Give drafts their real names, as the last change. `obsolete` files belong with the ones that they replace."""
        present = [path for path in [*drafts, *obsolete] if path.is_file()]
        repeated = {path for path in drafts if path.name not in self.hashes and _has_hash(path, drafts[path].sha256)}
        *others, last = drafts
        if edited := [path for path in present if path not in repeated and not self.is_unedited(path)]:
            self._back_up(present, edited)
        else:
            self._discard([path for path in present if path != last])
        for path in others:
            self._rename(drafts[path].path, path)
        with writing(last):
            drafts[last].path.replace(last)  # in one step, so that a lone file is never absent
        self.hashes |= {path.name: draft.sha256 for path, draft in drafts.items()}

    def _back_up(self, paths: list[Path], edited: list[Path]) -> None:
        for path in paths:
            backup = next(name for name in numbered(f"{path}.bak") if not name.exists())
            self._rename(path, backup)
            reason = "is not as dmgpy wrote it" if path in edited else f"goes with {edited[0].name}"
            self.notices.append(f"The earlier {path} {reason}, and is kept as {backup}.")

    def _discard(self, paths: list[Path]) -> None:
        for path in paths:
            self.discarded.append(hidden_name(path, ".old"))
            self._rename(path, self.discarded[-1])

    def _rename(self, source: Path, target: Path) -> None:
        with writing(target if source.suffix == ".tmp" else source):
            source.rename(target)
        self.renamings.append((source, target))
        if source.name in self.hashes:
            self.hashes[target.name] = self.hashes.pop(source.name)


def _has_hash(path: Path, expected: str) -> bool:
    try:
        return sha256(path) == expected
    except OSError:
        return False


@contextmanager
def changing(folder: Path) -> Iterator[Ledger]:
    """Change a folder's outputs, one process at a time. After a failure, every file is back under its name."""
    with locked(folder / LOCK, LOCK_SECONDS):
        ledger = Ledger(_read_hashes(folder))
        try:
            yield ledger
        except BaseException:
            for source, target in reversed(ledger.renamings):
                with suppress(OSError):
                    target.rename(source)
            raise
        for path in ledger.discarded:
            ledger.hashes.pop(path.name, None)
            with suppress(OSError):
                path.unlink()
        _write_hashes(folder, ledger.hashes)
    for notice in ledger.notices:
        _logger.info(notice)


def _read_hashes(folder: Path) -> dict[str, str]:
    try:
        return dict(orjson.loads((folder / LEDGER).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _write_hashes(folder: Path, hashes: dict[str, str]) -> None:
    with draft_of(folder / LEDGER) as draft, suppress(OSError, TypeError):  # orjson takes only names in Unicode
        draft.write_bytes(orjson.dumps(hashes, option=orjson.OPT_INDENT_2))
        draft.replace(folder / LEDGER)


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once it is complete."""
    path = Path(path)
    with draft_of(path) as draft:
        with creating(draft) as file:
            yield file
        drafts = {path: Draft(draft, sha256(draft))}
        with changing(path.parent) as ledger:
            ledger.install(drafts)


def replace_together(contents: Mapping[Path, bytes], obsolete: Collection[Path] = ()) -> None:
    """Write files of one folder that belong together: all, or none. `obsolete` ones went with the earlier files."""
    with ExitStack() as stack:
        drafts = {}
        for path, content in contents.items():
            drafts[path] = Draft(stack.enter_context(draft_of(path)), hashlib.sha256(content).hexdigest())
            with creating(drafts[path].path) as file:
                file.write(content)
        with changing(next(iter(contents)).parent) as ledger:
            ledger.install(drafts, obsolete)
