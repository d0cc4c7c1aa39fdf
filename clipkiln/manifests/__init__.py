"""Reads manifests, folders and globs as a stream of records, without opening any video."""

from clipkiln.manifests.formats import FORMATS
from clipkiln.manifests.manifest import Manifest, Reader
from clipkiln.manifests.options import ScanOptions
from clipkiln.manifests.scan import Scan

__all__ = ["FORMATS", "Manifest", "Reader", "Scan", "ScanOptions"]
