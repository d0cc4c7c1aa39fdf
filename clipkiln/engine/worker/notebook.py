"""Keeps a source's analysis with its job, from where the driver saves it with the dataset."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from clipkiln.engine.costs import ANALYSIS
from clipkiln.engine.jobs import Job
from clipkiln.store.answers import Answer, Question


@dataclass(frozen=True)
class JobNotebook:
    job: Job

    def recall(self, key: str) -> Any:
        answer = self.job.answers.get(Question(key)) or self.job.analysed.get(Question(key))
        return answer.value if answer else None

    def remember(self, key: str, value: Any) -> None:
        self.job.analysed.update([(Question(key), Answer(value))])

    def count_frame(self) -> None:
        self.job.costs.decoded_frames += 1

    def timing(self) -> AbstractContextManager[None]:
        return self.job.costs.timing(ANALYSIS)
