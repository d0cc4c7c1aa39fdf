from dataclasses import replace

from clipkiln.fields.text import Caption, Tokens
from clipkiln.records import Record


def test_each_variant_gets_the_members_that_it_would_have_alone():
    plain = Record(source="a.mp4", path="/a.mp4", caption="first")
    several, second = replace(plain, variants=("the second",)), replace(plain, caption="the second")
    for field in (Caption("basic"), Tokens("basic", "bytes", 16)):
        joined, first, other = field.encode_batch([several, plain, second], None)
        assert joined == first | {f"variant1.{suffix}": data for suffix, data in other.items()}
        assert field.inputs(plain) == "first" != field.inputs(several)
