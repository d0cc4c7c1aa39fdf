"""`clusters`: groups a version's samples by their stored embeddings, with spherical k-means."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipkiln.annotations.embeddings import Embedder
from clipkiln.engine.pipeline import Pipeline
from clipkiln.store import tables
from clipkiln.store.outcomes import Outcome, sample_key
from clipkiln.store.storage import Storage

Vectors = NDArray[np.floating]
"""Rows of length 1."""

_FITTED = 20_000
"""The centres are fitted to so many vectors, or to 20 for each cluster if that is more."""
_STARTS, _ROUNDS, _AT_ONCE = 3, 25, 4096


def identity(pipeline: Pipeline) -> list[object]:
    """Returns the settings that the clusters depend on; none if there are no clusters."""
    settings = pipeline.settings
    return (
        [settings.clusters, settings.seed, _embedder(pipeline).fingerprint]
        if settings.clusters
        else []
    )


def cluster_table(
    pipeline: Pipeline, storage: Storage, outcomes: Iterable[Outcome]
) -> Iterator[pa.Table]:
    """Yields each sample's key and cluster. The embeddings wait in a file, and not in memory."""
    embedder, settings, keys = _embedder(pipeline), pipeline.settings, []
    with tempfile.TemporaryFile() as spool:
        for outcome in (outcome for outcome in outcomes if outcome.status == "built"):
            for number, vector in enumerate(embedder.stored(storage, outcome)):
                if vector is not None and outcome.clips[number].sample:
                    keys.append(sample_key(outcome.key, number))
                    spool.write(vector.astype(np.float16).tobytes())
        if keys:
            spool.flush()
            vectors = np.memmap(spool, np.float16, "r").reshape(len(keys), -1)
            rng = np.random.default_rng(settings.seed % 2**64)
            groups = cluster(vectors, settings.clusters or 1, rng)
            yield pa.table([keys, groups], schema=tables.schema_of("clusters"))


def cluster(vectors: Vectors, count: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Returns each vector's group, of at most `count`. The largest group is 0."""
    chosen = np.sort(rng.permutation(len(vectors))[: max(_FITTED, 20 * count)])
    fitted = vectors[chosen].astype(np.float32)
    tries = [_refined(fitted, _spread_out(fitted, count, rng)) for _ in range(_STARTS)]
    centres = max(tries, key=lambda centres: _nearest(fitted, centres)[1].sum())
    groups = _nearest(vectors, centres)[0]
    by_size = np.argsort(-np.bincount(groups), kind="stable")
    return np.argsort(by_size)[groups].astype(np.int32)


def _spread_out(vectors: Vectors, count: int, rng: np.random.Generator) -> Vectors:
    """Picks the first centres as greedy k-means++ does: the best of a few far from the others."""
    picked = [int(rng.integers(len(vectors)))]
    distances = 1 - vectors @ vectors[picked[0]]
    while len(picked) < count and (far := np.where(distances > 1e-3, distances, 0.0)).any():
        drawn = rng.choice(len(vectors), 4, p=far / far.sum())
        after = np.minimum(distances, 1 - vectors[drawn] @ vectors.T)
        best = after.sum(axis=1).argmin()
        picked.append(int(drawn[best]))
        distances = after[best]
    return vectors[picked]


def _refined(vectors: Vectors, centres: Vectors) -> Vectors:
    for _ in range(_ROUNDS):
        groups = _nearest(vectors, centres)[0]
        sums = np.stack([vectors[groups == group].sum(axis=0) for group in np.unique(groups)])
        centres, before = sums / np.linalg.norm(sums, axis=1, keepdims=True), centres
        if np.array_equal(centres, before):
            break
    return centres


def _nearest(vectors: Vectors, centres: Vectors) -> tuple[NDArray[np.int64], Vectors]:
    """Returns each vector's nearest centre, and their cosine."""
    groups, cosines = [], []
    for start in range(0, len(vectors), _AT_ONCE):
        products = vectors[start : start + _AT_ONCE].astype(np.float32) @ centres.T
        groups.append(products.argmax(axis=1))
        cosines.append(products.max(axis=1))
    return np.concatenate(groups), np.concatenate(cosines)


def _embedder(pipeline: Pipeline) -> Embedder:
    return next(each for each in pipeline.curation.annotators if isinstance(each, Embedder))
