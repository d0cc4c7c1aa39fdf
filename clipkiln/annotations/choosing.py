"""Makes the annotators that the settings ask for, and puts them in the order of their cost."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec

from clipkiln.annotations.base import READABLE, Annotator, Score, SourceAnnotator
from clipkiln.annotations.captions import CaptionerSettings
from clipkiln.annotations.curation import Curation
from clipkiln.annotations.edits import Edits, read_edits
from clipkiln.annotations.embeddings import CAPTION_MATCH, CaptionMatch, Embedder, EmbeddingSettings
from clipkiln.annotations.local import LocalCaptioner
from clipkiln.annotations.measures import Measure
from clipkiln.annotations.questions import annotator_identity
from clipkiln.annotations.served import ServedCaptioner
from clipkiln.annotations.template import Template
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.fields.audio import AudioSettings
from clipkiln.fields.text import TextSettings
from clipkiln.filters import Filters, Range
from clipkiln.util.code import step_code
from clipkiln.util.specs import Path, Spec
from clipkiln.util.targets import make_step
from clipkiln.util.wording import install_extra
from clipkiln.video.analysis.measures import MEASURES

_OUR_SCORES = (*MEASURES, CAPTION_MATCH)


@dataclass(frozen=True)
class CurationSettings:
    """The keys of the config that annotate and filter clips."""

    filter: Filters = field(default_factory=Filters)
    captioner: CaptionerSettings = field(default_factory=CaptionerSettings)
    scores: list[str | Spec] = field(default_factory=list)
    annotators: list[Spec] = field(default_factory=list)
    embedding: EmbeddingSettings = field(default_factory=EmbeddingSettings)
    join: Path | list[Path] = field(default_factory=list)
    edits: Path | None = None
    text: TextSettings = field(default_factory=TextSettings)
    audio: AudioSettings = field(default_factory=AudioSettings)
    trust_remote_code: bool = False


def make_curation(settings: CurationSettings) -> Curation:
    """Raises UsageError for settings that cannot work together."""
    filters, template = settings.filter, settings.text.template
    conditions = filters.conditions()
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
    return Curation(
        annotators=[annotator for annotator, _ in chosen],
        identities=[annotator_identity(*pair, settings.audio) for pair in chosen],
        scores=scores,
        stored_scores=stored,
        conditions=conditions,
        edits=read_edits(settings.edits) if settings.edits else Edits(),
        template=Template(template) if template else None,
    )


def _built_in(settings: CurationSettings, scores: Sequence[str]) -> list[Annotator]:
    made: list[Annotator] = [Measure(name) for name in MEASURES if name in scores]
    captioner, trusts = settings.captioner, settings.trust_remote_code
    if settings.embedding.model:
        made.append(embedder := Embedder(settings.embedding.model, trusts))
        if CAPTION_MATCH in scores:
            made.append(CaptionMatch(embedder))
    if captioner.url and not captioner.model:
        raise UsageError("captioner.url needs captioner.model, the model's name on that server.")
    if captioner.url:
        made.append(ServedCaptioner(captioner, captioner.url))
    elif captioner.model:
        made.append(LocalCaptioner(captioner, captioner.model, trusts))
    return made


def _order(annotator: Annotator) -> tuple[bool, ...]:
    """Puts the cheap annotators first, and each after those whose answers it reads."""
    writes_caption = "caption" in (annotator.columns or ())
    return (
        not isinstance(annotator, SourceAnnotator),
        "caption" in annotator.reads,
        writes_caption,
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
    known = list(_OUR_SCORES)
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
    if needing and not settings.embedding.model:
        raise UsageError(
            f"{needing[-1]} needs an image-text model. Set one, such as "
            "embedding.model=google/siglip-base-patch16-224."
        )
