"""Small S3 objects that are replaced only if nobody else has replaced them."""

from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from fsspec.asyn import sync

from clipkiln.files.faults import retrying
from clipkiln.files.filesystems import bucket_and_key, locate


@dataclass(frozen=True)
class Seen:
    data: bytes
    etag: str
    age_seconds: float
    """The time since the object was written, measured by the server's clock alone."""


def get(url: str) -> Seen | None:
    system, _ = locate(url)
    bucket, key = bucket_and_key(url)

    def attempt() -> Seen:
        reply: dict[str, Any] = system.call_s3("get_object", Bucket=bucket, Key=key)
        data = sync(system.loop, reply["Body"].read)
        now = reply["ResponseMetadata"]["HTTPHeaders"].get("date")
        age = (parsedate_to_datetime(now) - reply["LastModified"]).total_seconds() if now else 0
        return Seen(data, reply["ETag"], age)

    try:
        return retrying(url, attempt)
    except FileNotFoundError:
        return None


def swap(url: str, etag: str | None, data: bytes) -> str | None:
    """Writes if the object still has `etag` (None: is absent). Returns the new ETag, or None."""
    system, _ = locate(url)
    bucket, key = bucket_and_key(url)
    asked = {"Bucket": bucket, "Key": key, "Body": data}
    # Ceph and Spaces compare the header with the bare ETag. Amazon and MinIO take either form.
    asked |= {"IfMatch": etag.strip('"')} if etag else {"IfNoneMatch": "*"}
    try:
        reply = retrying(url, lambda: system.call_s3("put_object", **asked))
    except FileNotFoundError:
        if etag is None:
            raise
        return None
    except FileExistsError:
        # An earlier try may have gone through, with only its reply lost.
        seen = get(url)
        return seen.etag if seen is not None and seen.data == data else None
    return str(reply["ETag"])
