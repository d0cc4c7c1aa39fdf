"""Draws one of a sample's captions, with the members that were made from it.

The first caption's members have their usual suffixes. Those of caption n have `variantN.` before
them, as in `variant1.input_ids.npy`.
"""

import re
from collections.abc import Mapping

_VARIANT = re.compile(r"variant\d+\.")


def variant_suffix(number: int, suffix: str) -> str:
    return f"variant{number}.{suffix}" if number else suffix


def is_variant(suffix: str) -> bool:
    return _VARIANT.match(suffix) is not None


def members_of_caption(members: Mapping[str, bytes], number: int) -> dict[str, bytes]:
    """Returns the members as they would be if caption `number` were the only one."""
    return {
        suffix: members.get(variant_suffix(number, suffix), data)
        for suffix, data in members.items()
        if not is_variant(suffix)
    }
