import json
import pickle

import numpy as np
import pytest
import torch
from places import REFERENCE

from clipkiln.masks import Masks, Selection, rle
from clipkiln.reading.layouts.vos import VosDatapoint, VosFrame, VosObject, collate_vos, datapoint

SAMPLING = json.loads((REFERENCE / "vos_sampling.json").read_text())
LABELS = np.array(SAMPLING["labels"])
MASKS = Masks(
    (6, 8),
    {
        number: {int(key): rle.encode(labels == key) for key in np.unique(labels) if key}
        for number, labels in enumerate(LABELS)
    },
    tuple(range(8)),
)


def video(frames, objects, always_target=True, device="cpu"):
    images = torch.zeros(len(frames), 3, 6, 8, device=device)
    return datapoint(5, (60, 80), images, MASKS, Selection(frames, objects), always_target)


def test_collate_matches_sam2():
    case = json.loads((REFERENCE / "collate.json").read_text())
    with np.load(REFERENCE / "collate.npz") as stored:
        arrays = {name: torch.from_numpy(array) for name, array in stored.items()}
    videos = []
    for b, item in enumerate(case["videos"]):
        images, segments = arrays.pop(f"frames{b}"), arrays.pop(f"segments{b}")
        frames = [
            VosFrame(
                images[t],
                [VosObject(key, n, segments[t, i]) for i, key in enumerate(item["object_ids"])],
            )
            for t, n in enumerate(item["frame_indices"])
        ]
        videos.append(VosDatapoint(item["video_id"], tuple(item["size"]), frames))
    batch = pickle.loads(pickle.dumps(collate_vos(videos, case["dict_key"]))).to("cpu")
    assert len(arrays) == 7
    for name, expected in arrays.items():
        torch.testing.assert_close(getattr(batch, name), expected, atol=0, rtol=0)
    for name in ("dict_key", "num_frames", "num_videos"):
        assert getattr(batch, name) == case[name]
    assert torch.equal(batch.metadata.frame_orig_size, arrays["frame_orig_size"])


@pytest.mark.parametrize("case", SAMPLING["construct"])
def test_datapoints_match_sam2(case):
    frames = video(case["frames"], case["objects"], case["always_target"]).frames
    found = [[[item.object_id, item.mask.sum()] for item in frame.objects] for frame in frames]
    assert found == case["id_and_area"]


def test_omitted_objects_keep_their_columns():
    def videos(always_target):
        return [video((4, 6, 7), (1, 255), always_target), video((2, 3, 5), (1, 2), always_target)]

    assert (collate_vos(videos(False)) == collate_vos(videos(True))).all()
    with pytest.raises(ValueError, match=r"lists \[255\] at step 1"):
        collate_vos(videos(False), missing="reject")


def test_rle_and_null_masks():
    objects = [VosObject(1, 0, rle.encode(LABELS[4])), VosObject(2, 0, None)]
    batch = collate_vos([VosDatapoint(0, (6, 8), [VosFrame(torch.zeros(3, 6, 8), objects)])])
    np.testing.assert_array_equal(batch.masks[0].numpy(), [LABELS[4] > 0, LABELS[0]])


def test_batches_that_cannot_be_made():
    with pytest.raises(ValueError, match="no objects"):
        collate_vos([video((0, 1), ())])
    with pytest.raises(ValueError, match=r"one \(T,C,H,W\) shape"):
        collate_vos([video((1, 2), (1,)), video((1,), (1,))])


def test_the_batch_is_on_the_images_device():
    batch = collate_vos([video((1, 2), (1,), device="meta")])
    assert batch.masks.is_meta and batch.flat_obj_to_img_idx.is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_pinning():
    assert collate_vos([video((1, 2), (1,))]).pin_memory().masks.is_pinned()
