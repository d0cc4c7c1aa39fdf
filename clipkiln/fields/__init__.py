"""Fields make a sample's tar members. Subclass one of these to add your own."""

from clipkiln.fields.base import PixelField, RecordField

__all__ = ["PixelField", "RecordField"]
