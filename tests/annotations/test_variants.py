import json

from helpers import meta, samples, write_video


def test_a_manifests_captions_share_one_sample(build, cli, tmp_path):
    def stored():
        (sample,) = samples(ds).values()
        texts = [sample[name].decode() for name in sorted(sample) if name.endswith("txt")]
        assert texts == meta(sample)["captions"]
        return texts

    ds, manifest = tmp_path / "ds", tmp_path / "clips.json"
    write_video(tmp_path / "a.mp4", frames=5)
    manifest.write_text(json.dumps([{"path": "a.mp4", "captions": ["A dog.", "A pup."]}]))
    small = {"transform.size": 16, "sampling.num_frames": 5}
    build(input=manifest, output=ds, captions="variants", **small)
    assert stored() == ["A dog.", "A pup."]

    for trainer in ("simpletuner", "diffusion-pipe"):
        assert cli("export", ds, tmp_path / trainer, "--format", trainer)[0] == 0
    (lines,) = tmp_path.glob("simpletuner/videos/*/*.txt")
    backends = json.loads((tmp_path / "simpletuner/multidatabackend.json").read_text())
    assert lines.read_text() == "A dog.\nA pup." and not backends[0]["disable_multiline_split"]
    (video,) = tmp_path.glob("diffusion-pipe/**/*.mp4")
    listed = json.loads(video.with_name("captions.json").read_text())
    assert listed == {video.name: ["A dog.", "A pup."]}

    manifest.write_text(manifest.read_text().replace("pup", "hound"))
    assert build(None, output=ds)["decoded_frames"] == 0
    assert stored() == ["A dog.", "A hound."]
    build(None, output=ds, text__template="ohwx, {caption}", text__variants=["ohwx", "{label}"])
    assert stored() == ["ohwx, A dog.", "ohwx, A hound.", "ohwx", "ohwx, A dog."]
