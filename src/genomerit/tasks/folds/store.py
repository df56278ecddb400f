"""Finished folds, kept beside the result folder until the results are written, so that a search can resume."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from genomerit import progress
from genomerit.errors import InputError
from genomerit.formats import folder
from genomerit.formats.archive import read_archive, write_archive
from genomerit.tasks.solving.checkpoints import folder_beside
from genomerit.validation.folds import Fold
from genomerit.validation.scores import Prediction


@dataclass(eq=False)
class FoldStore:
    """A fold's file is named for a fingerprint of all that determines it, so picking one up can only save time."""

    out: Path | None
    resumed: int = 0
    trouble: str | None = None
    _expecting: bool = False
    _paths: set[Path] = field(default_factory=set)

    def check_resumable(self) -> None:
        if self.out is None:
            raise InputError("--resume needs --out, beside which the finished folds are kept.")
        self._expecting = any(folder_beside(self.out).glob("fold-*.npz"))
        if not self._expecting:
            progress.say(f"There is nothing to resume in {folder_beside(self.out)}, so the folds start afresh.")

    def path_of(self, model_key: str, number: int, fold: Fold) -> Path | None:
        if self.out is None:
            return None
        digest = hashlib.sha256(f"{model_key} {number}".encode() + fold.training.tobytes() + fold.test.tobytes())
        self._paths.add(path := folder_beside(self.out) / f"fold-{digest.hexdigest()[:20]}.npz")
        return path

    def adopt(self, path: Path) -> None:
        """Another file to remove at the end: the chains of a fold that is under way."""
        self._paths.add(path)

    def saved(self, path: Path | None) -> Prediction | None:
        expecting, self._expecting = self._expecting, False  # the first fit that is sought was the first to be saved
        if path is None or not path.exists():
            if path and expecting:
                raise InputError(
                    f"The folds in {path.parent} come from other data, options or another version of genomerit. "
                    "Repeat the interrupted command exactly, or leave out --resume to start afresh."
                )
            return None
        try:
            prediction = Prediction(**read_archive(path))
        except (InputError, TypeError):  # a damaged fold is simply fitted again
            return None
        self.resumed += 1
        return prediction

    def keep(self, path: Path | None, prediction: Prediction) -> Prediction:
        try:
            if path is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                with folder.writing_file(path) as partial:
                    write_archive(vars(prediction), partial)
        except OSError as error:
            self.trouble = f"Finished folds could not be saved beside {self.out}: {error.strerror}."
        return prediction

    def report(self) -> None:
        if self.resumed:
            progress.say(f"Resumed with {self.resumed:,} finished fits.")
            progress.count("resumed_fits", self.resumed)
        if self.trouble:
            progress.warn(self.trouble)

    def finish(self) -> None:
        """Once the results are safe. Other runs' files stay, and so does their folder."""
        for path in self._paths:
            with suppress(OSError):
                path.unlink(missing_ok=True)
        if self.out is not None:
            with suppress(OSError):
                folder_beside(self.out).rmdir()
