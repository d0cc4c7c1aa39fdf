"""Opens a job's files inside a worker."""

import contextlib
import os
from collections.abc import Iterator
from typing import Self

from clipkiln import files
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.notebook import JobNotebook
from clipkiln.errors import BadInput
from clipkiln.fields.base import Files
from clipkiln.manifests.media import VIDEO_SUFFIXES, suffix
from clipkiln.video.analysis.analyst import Analyst
from clipkiln.video.opening import open_source
from clipkiln.video.source import Source


class Inputs:
    """A job's files, opened on first use. Downloads and the probe stay with the job."""

    def __init__(self, pipeline: Pipeline, job: Job) -> None:
        self.pipeline, self.job = pipeline, job
        self.opened: Source | None = None
        self._analyst: Analyst | None = None
        self._stack = contextlib.ExitStack()
        os.makedirs(job.scratch, exist_ok=True)
        files.forget_archives()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextlib.contextmanager
    def rejecting(self, pending: PendingRecord) -> Iterator[None]:
        """Rejects the record if its input turns out to be bad."""
        try:
            with self.pipeline.reading_input():
                yield
        except BadInput as rejection:
            pending.reject(rejection)

    def local(self, path: str) -> str:
        """Returns a path on this machine. A video in a local archive is read where it lies."""
        if self._is_read_in_place(path):
            return path
        if path not in self.job.copies:
            self.job.copies[path] = files.local_copy(path, self.job.scratch)
        return self.job.copies[path]

    def _is_read_in_place(self, path: str) -> bool:
        has_ffmpeg = path == self.job.path and self.pipeline.settings.decoder == "pyav"
        return has_ffmpeg and suffix(path) in VIDEO_SUFFIXES and files.is_in_place(path)

    def field_files(self, pending: PendingRecord, field_number: int) -> Files:
        return {role: self.local(path) for role, path in pending.files[field_number].items()}

    def read_digests(self, pending: PendingRecord) -> None:
        """Hashes those of the record's files whose stamps the job does not know."""
        with self.job.costs.timing("read"):
            for path, stamp in pending.stamps.items():
                if stamp not in self.job.digests:
                    self.job.digests[stamp] = files.digest(self.local(path))

    def source(self) -> Source:
        job, settings = self.job, self.pipeline.settings
        if self.opened is None:
            with job.costs.timing("read"):
                path = self.local(job.path)
                source = open_source(
                    path, settings.decoder, self._folder_fps(), job.probe, settings.corrections
                )
            self.opened, job.probe = self._stack.enter_context(source), source.probe
        return self.opened

    def _folder_fps(self) -> float:
        """Returns the rate of a frame folder: a WebDataset sample's own, or else the setting."""
        own = self.job.records[0].record.extra.get("fps") if files.inside(self.job.path) else None
        return (
            own if isinstance(own, int | float) and own > 0 else self.pipeline.settings.folder_fps
        )

    def analyst(self) -> Analyst:
        if self._analyst is None:
            notebook, sharpness = JobNotebook(self.job), self.pipeline.needs_sharpness
            analyst = Analyst(self.source(), self.job.scratch, notebook, sharpness)
            self._analyst = self._stack.enter_context(contextlib.closing(analyst))
        return self._analyst
