"""Makes the annotators that the settings ask for, and puts them in the order of their cost."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Annotated, TypeVar

from msgspec import Meta

from clipkiln.annotations.answering import Questionnaire
from clipkiln.annotations.base import READABLE, Annotator, Score, SourceAnnotator
from clipkiln.annotations.captions import Captioner, CaptionerSettings
from clipkiln.annotations.curation import Curation
from clipkiln.annotations.edits import Edits, read_edits
from clipkiln.annotations.embeddings import (
    CAPTION_MATCH,
    USUAL_MODEL,
    CaptionMatch,
    Embedder,
    EmbeddingSettings,
)
from clipkiln.annotations.likeness import Likeness
from clipkiln.annotations.local import LocalCaptioner
from clipkiln.annotations.measures import SOURCE_SCORES, source_score
from clipkiln.annotations.questions import annotator_identity
from clipkiln.annotations.served import ServedCaptioner
from clipkiln.annotations.speech import SPEECH, Transcriber, TranscriberSettings
from clipkiln.annotations.template import Template
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.fields.audio import AudioSettings
from clipkiln.fields.text import TextSettings
from clipkiln.filters import Filters, Range
from clipkiln.store.columns import BUILT_IN
from clipkiln.util.code import step_code
from clipkiln.util.specs import NameOrPath, Path, Spec
from clipkiln.util.targets import make_step
from clipkiln.util.wording import install_extra

T = TypeVar("T")

_OUR_SCORES = (*SOURCE_SCORES, CAPTION_MATCH)


@dataclass(frozen=True)
class CurationSettings:
    """The keys of the config that annotate and filter clips."""

    filter: Filters = field(default_factory=Filters)
    """Leaves clips out. A range includes its ends, and a clip without a value does not pass it."""
    captioner: CaptionerSettings = field(default_factory=CaptionerSettings)
    """A model or an OpenAI-compatible server that describes each clip from its frames."""
    scores: list[str | Spec] = field(default_factory=list)
    """The scores to store as columns, such as `[sharpness,movement,camera]`."""
    annotators: list[Spec] = field(default_factory=list)
    """Your own annotators, which add columns: `[{_target_: mine.Peak}]`."""
    embedding: EmbeddingSettings = field(default_factory=EmbeddingSettings)
    """The clips' embeddings, for likeness, clusters, caption match and semantic duplicates."""
    like: dict[str, NameOrPath | list[NameOrPath] | None] = field(default_factory=dict)
    """A text, or paths of example pictures or videos. The column NAME is each clip's nearness."""
    clusters: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    """Groups the samples by their embeddings into this many, and gives the column `cluster`."""
    transcriber: TranscriberSettings = field(default_factory=TranscriberSettings)
    """A speech model, which gives the columns `speech` and `transcript`."""
    join: Path | list[Path] = field(default_factory=list)
    """Tables whose columns are added to the clips, by `key`, or by `source` and any span."""
    edits: Path | None = None
    """A table of drops, captions and crops, to use in place of the dataset's `edits.csv`."""
    text: TextSettings = field(default_factory=TextSettings)
    """Captions, their tokens and their embeddings."""
    audio: AudioSettings = field(default_factory=AudioSettings)
    """The clips' sound."""
    trust_remote_code: bool = False
    """Lets a transformers model run the code that comes with it."""


def make_curation(settings: CurationSettings) -> Curation:
    """Raises UsageError for settings that cannot work together."""
    filters, template, variants = settings.filter, settings.text.template, settings.text.variants
    conditions = filters.conditions()
    _check_column_names(settings)
    specs = [spec for spec in settings.scores if not isinstance(spec, str)]
    own = [(_own(spec, "scores", Score), spec) for spec in specs]
    own += [(_own(spec, "annotators", Annotator), spec) for spec in settings.annotators]
    stored = _score_names(settings, [each for each, _ in own if isinstance(each, Score)])
    # These two keys' scores are in the table of clips, but not in the samples.
    both = ["brightness", "motion"] if {filters.brightness, filters.motion} != {Range()} else []
    scores = sorted({*stored, *both})
    ours = [(each, each.identity()) for each in _built_in(settings, scores)]
    chosen = [*((each, (spec, step_code(each))) for each, spec in own), *ours]
    chosen.sort(key=lambda pair: _order(pair[0]))
    _check_needs(settings, [annotator for annotator, _ in chosen])
    curation = Curation(
        annotators=[annotator for annotator, _ in chosen],
        identities=[annotator_identity(*pair, settings.audio) for pair in chosen],
        scores=scores,
        stored_scores=stored,
        conditions=conditions,
        edits=read_edits(settings.edits) if settings.edits else Edits(),
        template=Template(template or "{caption}", variants) if template or variants else None,
    )
    if settings.clusters and "cluster" in map(str.lower, curation.named_columns):
        raise UsageError(
            "Clusters are made of the finished samples, so no filter or template can name them. "
            "Choose among them with Dataset(where=) or clipkiln export --where."
        )
    return curation


def _built_in(settings: CurationSettings, scores: Sequence[str]) -> list[Annotator]:
    made: list[Annotator] = [source_score(name) for name in SOURCE_SCORES if name in scores]
    transcriber, trusts = settings.transcriber, settings.trust_remote_code
    if model := _embedding_model(settings):
        made.append(embedder := Embedder(model, trusts))
        if CAPTION_MATCH in scores:
            made.append(CaptionMatch(embedder))
        for name, like in _given(settings.like).items():
            made.append(Likeness(embedder, name, [like] if isinstance(like, str) else like))
    if transcriber.model:
        made.append(Transcriber(transcriber.model, transcriber.language, trusts))
    return made + _captioning(settings.captioner, trusts)


def _captioning(settings: CaptionerSettings, trusts: bool) -> list[Annotator]:
    questions = _given(settings.questions)
    if not settings.model:
        if settings.url:
            raise UsageError(
                "captioner.url needs captioner.model, the model's name on that server."
            )
        if questions:
            raise UsageError("captioner.questions needs captioner.model, which answers them.")
        return []
    captioner: Captioner = (
        ServedCaptioner(settings, settings.url)
        if settings.url
        else LocalCaptioner(settings, settings.model, trusts)
    )
    return [Questionnaire(captioner, questions), captioner] if questions else [captioner]


def _given(section: Mapping[str, T | None]) -> dict[str, T]:
    """Leaves out the entries that are null, which is how a refresh removes one."""
    return {name: value for name, value in sorted(section.items()) if value}


def _embedding_model(settings: CurationSettings) -> str | None:
    is_needed = settings.clusters or _given(settings.like)
    return settings.embedding.model or (USUAL_MODEL if is_needed else None)


def _check_column_names(settings: CurationSettings) -> None:
    taken = {*BUILT_IN, *_OUR_SCORES, "embedding", "caption_length"}
    taken.update(Transcriber.columns if settings.transcriber.model else ())
    names = [("like", name) for name in _given(settings.like)]
    names += [("captioner.questions", name) for name in _given(settings.captioner.questions)]
    for key, name in names:
        if name.lower() in taken or not re.fullmatch(r"[^\W\d]\w*", name):
            raise UsageError(
                f"{key}.{name}: that column's name is taken, or is not one word. Choose another."
            )
        taken.add(name.lower())


def _order(annotator: Annotator) -> tuple[bool, ...]:
    """Puts the cheap annotators first, and each after those whose answers it reads."""
    writes_caption = "caption" in (annotator.columns or ())
    return (
        not isinstance(annotator, SourceAnnotator),
        "caption" in annotator.reads,
        writes_caption,
        isinstance(annotator, Questionnaire),
        "embedding" in annotator.reads,
    )


def _own(spec: Spec, key: str, kind: type[Annotator]) -> Annotator:
    annotator = make_step(spec, {}, key, "annotate")
    if not isinstance(annotator, kind):
        raise UsageError(f"{spec['_target_']} must subclass clipkiln.annotations.{kind.__name__}.")
    if isinstance(annotator.reads, str) or not set(annotator.reads) <= set(READABLE):
        raise UsageError(
            f"{spec['_target_']} has reads = {annotator.reads!r}. Give a tuple of any of "
            f'{", ".join(READABLE)}, such as ("frames",).'
        )
    return annotator


def _score_names(settings: CurationSettings, own: Sequence[Score]) -> list[str]:
    """Returns the names of the scores that are listed or filtered by, in alphabetical order."""
    known = [
        *_OUR_SCORES,
        *_given(settings.like),
        *([SPEECH] if settings.transcriber.model else []),
    ]
    for (name,) in (score.columns for score in own):
        if name in known or not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise UsageError(
                f"The score name {name!r} is taken, or is not one word. Give the class "
                "another `name`."
            )
        known.append(name)
    names = {*(s for s in settings.scores if isinstance(s, str)), *known[len(_OUR_SCORES) :]}
    limited = {name for name, limit in settings.filter.scores.items() if limit != Range()}
    # With annotators of the user's own, a limit may be on one of their columns.
    names |= limited & set(known) if settings.annotators else limited
    for name in sorted(names.difference(known)):
        raise UsageError(
            f"Unknown score {name!r}. {did_you_mean(name, known)}",
            f"For a column of a manifest or a join, use filter.columns.{name}.",
        )
    return sorted(names)


def _check_needs(settings: CurationSettings, annotators: Sequence[Annotator]) -> None:
    semantic = settings.filter.duplicates == "semantic"
    if semantic and not find_spec("usearch"):
        raise UsageError(f"filter.duplicates=semantic needs usearch. {install_extra('semantic')}")
    needing = [type(each).__name__ for each in annotators if "embedding" in each.reads]
    needing += ["filter.duplicates=semantic"] if semantic else []
    needing += [s for s in (*settings.scores, *settings.filter.scores) if s == CAPTION_MATCH]
    if needing and not _embedding_model(settings):
        raise UsageError(
            f"{needing[-1]} needs an image-text model. Set one, such as "
            f"embedding.model={USUAL_MODEL}."
        )
