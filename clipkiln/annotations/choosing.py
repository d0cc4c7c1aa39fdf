"""Turns the settings for captions, scores, embeddings and edits into a Curation."""

import re
from collections.abc import Sequence
from importlib.util import find_spec

from clipkiln.annotations.base import Annotator
from clipkiln.annotations.captions import CaptionerSettings
from clipkiln.annotations.curation import Curation
from clipkiln.annotations.edits import Edits, read_edits
from clipkiln.annotations.embeddings import CAPTION_MATCH, CaptionMatch, Embedder, EmbeddingSettings
from clipkiln.annotations.local import LocalCaptioner
from clipkiln.annotations.scores import OwnScore
from clipkiln.annotations.served import ServedCaptioner
from clipkiln.annotations.template import Template
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.filters import Filters
from clipkiln.util.wording import install_extra
from clipkiln.video.analysis.measures import MEASURES

_OUR_SCORES = (*MEASURES, CAPTION_MATCH)


def make_curation(
    *,
    captioner: CaptionerSettings,
    embedding: EmbeddingSettings,
    scores: Sequence[str | OwnScore],
    filters: Filters,
    edits: str | None,
    template: str | None,
    trust_remote_code: bool,
) -> Curation:
    own = [score for score in scores if isinstance(score, OwnScore)]
    names = _score_names([one for one in scores if isinstance(one, str)], own, filters)
    if filters.duplicates == "semantic" and not find_spec("usearch"):
        raise UsageError(f"filter.duplicates=semantic needs usearch. {install_extra('semantic')}")
    if not embedding.model and (CAPTION_MATCH in names or filters.duplicates == "semantic"):
        setting = CAPTION_MATCH if CAPTION_MATCH in names else "filter.duplicates=semantic"
        raise UsageError(
            f"{setting} needs an image-text model. Set one, such as "
            "embedding.model=google/siglip-base-patch16-224."
        )
    embedders = [Embedder(embedding.model, trust_remote_code)] if embedding.model else []
    matches = [CaptionMatch(one) for one in embedders if CAPTION_MATCH in names]
    return Curation(
        annotators=[*own, *embedders, *_captioners(captioner, trust_remote_code), *matches],
        measures=[name for name in MEASURES if name in (*names, *filters.unstored_scores)],
        stored_scores=names,
        filters=filters,
        edits=read_edits(edits) if edits else Edits(),
        template=Template(template) if template else None,
    )


def _score_names(ours: Sequence[str], own: Sequence[OwnScore], filters: Filters) -> list[str]:
    """Returns the names of the scores that are listed or filtered by, in alphabetical order."""
    known = list(_OUR_SCORES)
    for score in own:
        if score.name in known or not re.fullmatch(r"[A-Za-z_]\w*", score.name):
            raise UsageError(
                f"The score name {score.name!r} is taken, or is not one word. Give the class "
                "another `name`."
            )
        known.append(score.name)
    names = {*ours, *(score.name for score in own), *filters.limited_scores}
    for name in sorted(names.difference(known)):
        raise UsageError(
            f"Unknown score {name!r}. {did_you_mean(name, known)}",
            f"For a manifest's column, use filter.columns.{name}.",
        )
    return sorted(names)


def _captioners(settings: CaptionerSettings, trust_remote_code: bool) -> list[Annotator]:
    if settings.url and not settings.model:
        raise UsageError("captioner.url needs captioner.model, the model's name on that server.")
    if settings.url:
        return [ServedCaptioner(settings, settings.url)]
    return [LocalCaptioner(settings, settings.model, trust_remote_code)] if settings.model else []
