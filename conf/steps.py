"""Keeps a recipe's transform settings in force when the user chooses other transforms."""

from clipkiln.transforms import TRANSFORMS
from clipkiln.transforms.buckets import sizes_up_to
from clipkiln.transforms.inspecting import InspectingCrop
from clipkiln.util.specs import Spec, parameters

# These two take the same keys, and do the same at square sizes.
_TWINS = dict.fromkeys(("cover", "center_crop_resize"), ("cover", "center_crop_resize"))


def inherit(transform: Spec, own: Spec) -> list[str]:
    """Gives the `transform.*` keys to the steps of a list that are the recipe's `own` transform.

    Returns the keys that were given.
    """
    steps = transform.get("steps")
    if (
        transform.get("name") != "compose"
        or own["name"] == "compose"
        or not isinstance(steps, list)
    ):
        return []
    keys = [key for key in parameters(TRANSFORMS[own["name"]]) if key in transform]
    given = []
    for place, step in enumerate(map(_spelled_out, steps)):
        if step.get("name") in _TWINS.get(own["name"], [own["name"]]) and keys:
            replaced = ["sizes"] if step.keys() & {"aspects", "scales"} else []
            steps[place] = {key: transform[key] for key in keys if key not in replaced} | step
            given = keys
    return given


def hand_down(transform: Spec, before: object) -> None:
    """Moves keys such as `transform.min_area` to the listed steps that inspect the pictures."""
    listed = [steps for steps in (before, transform.get("steps")) if isinstance(steps, list)]
    given: set[str] = set()
    for steps in listed:
        for place, step in enumerate(map(_spelled_out, steps)):
            cls = TRANSFORMS.get(str(step.get("name")))
            keys = parameters(cls) if cls and issubclass(cls, InspectingCrop) else []
            if own := {key: transform[key] for key in keys if key in transform}:
                steps[place] = step | own
                given |= own.keys() if step["name"] != transform.get("name") else set()
    for key in given:
        del transform[key]


def keep_shapes(transform: Spec, own: Spec) -> tuple[Spec, list[str]]:
    """Where the recipe's `own` transform is buckets, makes sure of shapes that its model takes.

    Returns the transform to use, and notes for the user.
    """
    steps = transform.get("steps", []) if transform.get("name") == "compose" else [transform]
    if own["name"] != "buckets" or not isinstance(steps, list):
        return transform, []
    for step in map(_spelled_out, steps):
        if step.get("name") == "buckets" and step.get("sizes") == own["sizes"]:
            _choose_sizes(step)
    if steps and _spelled_out(steps[-1]).get("name") == "buckets":
        return transform, []
    kept = ("name", "stride", "frames", "frame_stride", "frame_offset")
    last = {key: own[key] for key in kept if key in own}
    form = f"{own['frame_stride']}n+{own.get('frame_offset', 1)}"
    note = (
        f"After your transform, clips are cut to the recipe's {form} frames and "
        f"multiples of {own['stride']} pixels. For its sizes too, end the list with buckets."
    )
    return {"name": "compose", "steps": [*steps, last | {"sizes": [], "aspects": []}]}, [note]


def _choose_sizes(step: Spec) -> None:
    """The choice is written into the settings, so that a refresh notices when it changes."""
    match step:
        case {"size": [int(height), int(width)], "stride": int(stride)} if (
            min(height, width, stride) > 0
        ):
            sizes = [(rows, columns) for rows, columns in step["sizes"]]
            if chosen := sizes_up_to((height, width), sizes, stride):
                step.update(size=None, sizes=[list(size) for size in chosen])


def _spelled_out(step: object) -> Spec:
    return step if isinstance(step, dict) else {"name": step}
