"""What a data card says of the settings and the models, and what it keeps to itself."""

from clipkiln.conf.composition import compose
from clipkiln.conf.request import from_values
from clipkiln.exports.provenance import data_card
from clipkiln.store.footage import Footage
from clipkiln.store.index import Shard, Version


def test_a_card_names_the_models_and_no_secret_or_folder():
    config = compose(
        from_values(
            {
                "input": ["/home/hidden/lists/a.csv", "https://me:hidden@host.test/b.csv?x=hidden"],
                "captioner.model": "/home/hidden/models/seer",
                "embedding.model": "maker/siglip",
                "scores": ["caption_match"],
                "annotators": [{"_target_": "mine.Peak", "api_key": "hidden", "level": 3}],
            }
        )
    )
    version = Version(
        name="t2v", version=1, digest="d", folder="", records={"built": 63}, classes={}, read={},
        config=config.resolved, request=config.request, shardlist=[Shard("", 63, 1, "", "train")],
    )  # fmt: skip
    sources = ["/mnt/hidden/x.mp4", "../hidden/y.mp4", "https://host.test/z.mp4?sig=hidden"]
    sources += [f"zz`{number}.mp4" for number in range(60)]
    card = data_card(version, Footage(), dict.fromkeys(sources, 1), 63)
    assert "hidden" not in card
    assert all(name in card for name in ("a.csv", "b.csv", "x.mp4", "y.mp4", "z.mp4", "level: 3"))
    assert "| `` zz`0.mp4 `` | 1 |" in card and "| all others | 13 |" in card
    assert "| `caption` | `seer` | model-written" in card
    assert "| `caption_match` | `maker/siglip` |" in card and "`mine.Peak`" in card
