import json

from helpers import meta, samples


def test_a_manifests_captions_share_one_sample(build, footage, tmp_path):
    def stored():
        (sample,) = samples(ds).values()
        texts = [sample[name].decode() for name in sorted(sample) if name.endswith("txt")]
        assert texts == meta(sample)["captions"]
        return texts

    ds, manifest = tmp_path / "ds", tmp_path / "clips.json"
    manifest.write_text(json.dumps([{"path": "footage/a.mp4", "captions": ["A dog.", "A pup."]}]))
    build(input=manifest, output=ds, captions="variants", transform__size=16)
    assert stored() == ["A dog.", "A pup."]

    manifest.write_text(manifest.read_text().replace("pup", "hound"))
    assert build(None, output=ds)["decoded_frames"] == 0
    assert stored() == ["A dog.", "A hound."]
    build(None, output=ds, text__template="ohwx, {caption}", text__variants=["ohwx", "{label}"])
    assert stored() == ["ohwx, A dog.", "ohwx, A hound.", "ohwx", "ohwx, A dog."]
