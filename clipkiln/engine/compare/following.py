"""Ties each edit to the content of its video, so that it follows renames and reaches copies."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from clipkiln import files
from clipkiln.annotations.dataset_edits import EditedVideo
from clipkiln.annotations.edits import Edits, Placement
from clipkiln.engine.compare.contents import Content, Contents
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.manifests.source_names import find_sources, source_spelling


def follow(
    edits: Edits, known: Mapping[str, EditedVideo], unchanged: Unchanged, contents: Contents | None
) -> dict[str, EditedVideo]:
    """Returns the video of each row, by its key. `known` is what the last build returned.

    The videos of rows that are gone are kept under their names. Without `contents`,
    as where no video is read, a row goes by its name alone.
    """
    # A row may be reworded after its video was renamed, and then still has the old name.
    by_name = {video.name: video for video in known.values() if video.contents}
    if not edits.rows:
        return by_name
    names = {key: row.source for key, row in zip(edits.row_keys, edits.rows, strict=True)}
    paths = unchanged.paths(with_former=contents is not None)
    named = _sources_by_name(set(names.values()), paths, edits.name)
    sources = set[str]().union(*named.values())
    before, now = (contents.before(sources), contents.now(sources)) if contents else ({}, {})
    videos = {}
    for key, name in names.items():
        video = known.get(key)
        if video is None and not named[name] & now.keys():
            video = by_name.get(source_spelling(name))
        videos[key] = video or _first_seen(name, named[name], before)
    if contents:
        sizes = {size for video in videos.values() for size in video.contents.values()}
        sizes |= {content.size for content in now.values()}
        before, now = contents.before(sources, sizes), contents.now(sources, sizes)
    holders, former_holders = _by_digest(now), _by_digest(before)
    for key, video in videos.items():
        own = named[names[key]]
        if key in known and video.contents:  # its name may by now resemble another video's
            own = {s for s in own if source_spelling(s) in (video.name, *video.placement.sources)}
        has_moved = _has_moved(video, own, holders, former_holders)
        replacements = {source: now[source] for source in own if source in now}
        video = _with_replacement(video, replacements, former_holders, has_moved)
        videos[key] = _placed(video, own, now, holders)
    kept = {video.name for video in videos.values()}
    return videos | {name: video for name, video in by_name.items() if name not in kept}


def _sources_by_name(
    names: set[str], paths: Iterable[tuple[str, str]], file: str
) -> dict[str, set[str]]:
    """Finds the sources that each row's name means. One that fits several videos means none."""
    found = find_sources(names, paths, files.parent(file))
    for name, sources in found.items():
        exact = {source for source in sources if source_spelling(source) == source_spelling(name)}
        found[name] = exact or (sources if len(sources) == 1 or os.path.isabs(name) else set())
    return found


def _first_seen(name: str, sources: Iterable[str], before: Mapping[str, Content]) -> EditedVideo:
    """A new row is about the video that had its name at the last build, which a person saw."""
    seen = dict(before[source] for source in sorted(sources) if source in before)
    return EditedVideo(source_spelling(name), seen, next(iter(seen), ""), Placement(()))


def _has_moved(
    video: EditedVideo,
    named: set[str],
    holders: Mapping[str, set[str]],
    former_holders: Mapping[str, set[str]],
) -> bool:
    """Whether the video now has another name, and not just a copy that it had before."""
    for digest in video.contents:
        former = former_holders.get(digest, set())
        others = holders.get(digest, set()) - named - (former if former & named else set())
        if set(map(source_spelling, others)) - set(video.placement.copies):
            return True
    return False


def _with_replacement(
    video: EditedVideo,
    named: Mapping[str, Content],
    former_holders: Mapping[str, set[str]],
    has_moved: bool,
) -> EditedVideo:
    """Takes a new file with the video's name for a new version of it, unless either was renamed."""
    contents, last_seen = dict(video.contents), video.last_seen
    for source, (digest, size) in sorted(named.items()):
        was_elsewhere = source not in former_holders.get(digest, [source])
        if not contents or not (digest == last_seen or has_moved or was_elsewhere):
            contents[digest] = size
        last_seen = digest
    return EditedVideo(video.name, contents, last_seen, video.placement)


def _placed(
    video: EditedVideo,
    named: Collection[str],
    now: Mapping[str, Content],
    holders: Mapping[str, set[str]],
) -> EditedVideo:
    """A row goes to the source that has its name and content, or else to where that content is."""
    holding = {source_spelling(s) for digest in video.contents for s in holders.get(digest, ())}
    unread = {source_spelling(source) for source in named if source not in now}
    own = holding & set(map(source_spelling, named)) or holding & set(video.placement.sources)
    own = own or holding - set(video.placement.copies)
    placement = Placement(tuple(sorted(own | unread)), tuple(sorted(holding - own)))
    return EditedVideo(video.name, video.contents, video.last_seen, placement)


def _by_digest(contents: Mapping[str, Content]) -> dict[str, set[str]]:
    sources = defaultdict(set)
    for source, content in contents.items():
        sources[content.digest].add(source)
    return sources
