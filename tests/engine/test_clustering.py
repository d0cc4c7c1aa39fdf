import numpy as np

from clipkiln.engine.publish.clustering import cluster


def test_groups_are_found_whatever_their_sizes_and_numbered_by_size():
    rng = np.random.default_rng(5)
    truth = rng.permutation(np.repeat(np.arange(4), [300, 40, 12, 5]))
    vectors = np.eye(16)[truth] + 1 + rng.normal(0, 0.02, (len(truth), 16))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert cluster(vectors.astype(np.float16), 4, rng).tolist() == truth.tolist()


def test_there_are_no_more_groups_than_different_clips():
    assert cluster(np.eye(3)[[2, 0, 2]], 10, np.random.default_rng(0)).tolist() == [0, 1, 0]
