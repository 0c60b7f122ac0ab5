"""From data sets to the samples that the loop reads. Several processes share the work."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from filelock import FileLock, Timeout

from xview_localizer.config import Config, Depth
from xview_localizer.errors import ConfigError, InputError
from xview_localizer.geometry.geodesy import WGS84
from xview_localizer.maps.sources import Map, needed_maps, open_map
from xview_localizer.matchers import sampler_of
from xview_localizer.matchers.learned.depth import DepthSource
from xview_localizer.matchers.learned.exercise import Exercise
from xview_localizer.matchers.learned.recipe import SAMPLE_FIELDS
from xview_localizer.replay.bag import open_recording
from xview_localizer.replay.feed import Progress
from xview_localizer.replay.recording import SENSOR_TYPES
from xview_localizer.replay.tables import read_reference
from xview_localizer.runtime.checkpoint import Tensors
from xview_localizer.runtime.engine import Runtime
from xview_localizer.sensors.degrade import DEGRADATIONS, degraded_frame
from xview_localizer.training import store
from xview_localizer.training.plan import Plan
from xview_localizer.training.sources import Labelled, bags, kitti, vigor


class Sources(NamedTuple):
    data: Sequence[Path]
    references: Sequence[Path]  # of the bags among the data, in order; or none, for `footprint`
    maps: Sequence[Path]
    config: Config
    cross_area: bool = False  # VIGOR's


class _Part(NamedTuple):
    """As much of the data as is prepared in one go."""

    name: str
    files: Sequence[Path]  # whose change makes its samples stale
    config: Config
    frames: Callable[[Sequence[str]], Iterable[Labelled]]  # with these sensors
    labels: str
    world: str = ""
    has_depth: bool = True
    one_of_many: bool = False  # places of a data set, of which some may give nothing


def prepare(plan: Plan, sources: Sources, folder: Path, progress: Progress) -> None:
    """What is there already is kept, so a run that was killed goes on where it stopped."""
    parts = {_folder_name(part, plan, sources): part for part in _parts(plan, sources)}
    folder.mkdir(parents=True, exist_ok=True)
    for timeout_s in (0, -1):  # first whatever nobody else is at, and then wait for the rest
        for done, (name, part) in enumerate(parts.items()):
            progress(done, len(parts))
            with suppress(Timeout), FileLock(folder / f".{name}.lock", timeout_s):
                if not store.is_whole(folder / name):
                    store.write_part(folder / name, _samples(part, plan))
    labels = sorted({part.labels for part in parts.values()})
    store.write_contents(
        folder, store.Contents(shaped_by=plan.shaping(), parts=list(parts), labels=labels)
    )


def _parts(plan: Plan, sources: Sources) -> Iterator[_Part]:
    config, references = sources.config, list(sources.references)
    maps, layers = [open_map(path) for path in sources.maps], [sampler_of(plan.method).LAYER]
    for path in sources.data:
        if drive := bags.Simulated.at(path):
            own = drive.config(config, exact_depth=True)
            files = [path / "scenario.json"]
            frames = partial(_simulated, drive, maps, own, plan)
            yield _Part(path.resolve().name, files, own, frames, store.SIMULATED, drive.world)
        elif kitti.holds(path):
            places = cache(partial(kitti.training_places, path, maps, layers=layers))
            yield from _places(path, places, config, "KITTI")
        elif vigor.holds(path):
            places = cache(
                partial(
                    vigor.training_places, path, maps, layers=layers, cross_area=sources.cross_area
                )
            )
            own = config.model_copy(update={"depth": Depth(source="topic")})
            yield from _places(path, places, own, "VIGOR", has_depth=plan.method != "rho")
        else:
            if sources.references and not references:
                raise ConfigError(f"no --reference is left for {path}; give one for each bag")
            needed_maps(maps, layers, plan.method)
            yield _bag(path, references.pop(0) if references else None, maps, config)
    if references:
        raise ConfigError(f"no bag is left for the reference {references[0]}; give one for each")


def _simulated(
    drive: bags.Simulated, given: Sequence[Map], config: Config, plan: Plan, sensors: Sequence[str]
) -> Iterator[Labelled]:
    maps = needed_maps(drive.maps(given), [sampler_of(plan.method).LAYER], plan.method)
    return drive.read(maps, config, sensors)


def _places(
    root: Path, places: Callable[..., Any], config: Config, name: str, has_depth: bool = True
) -> Iterator[_Part]:
    def frames(place: str, sensors: Sequence[str]) -> Iterable[Labelled]:
        return cast("Iterable[Labelled]", places(tuple(sensors)).get(place, ()))

    lists = sorted([*root.glob("*.txt"), *root.glob("splits*/*/*.txt")])
    for place in places(("image",)):
        yield _Part(
            place, lists, config, partial(frames, place), name, "", has_depth, one_of_many=True
        )


def _bag(path: Path, reference: Path | None, maps: Sequence[Map], config: Config) -> _Part:
    with open_recording(path) as recording:
        types = {topic.msgtype for topic in recording.topics.values()}
    track = read_reference(reference) if reference else None

    def frames(sensors: Sequence[str]) -> Iterator[Labelled]:
        labels = bags.Labels.of(track) if track else bags.tracked(path, maps, config)
        return bags.read(path, labels, maps, config, sensors)

    has_depth = config.depth.source != "lidar" or SENSOR_TYPES["points"] in types
    labels = "bags with a reference" if reference else "bags that footprint labelled"
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    files += [reference] if reference else []
    return _Part(path.resolve().name, files, config, frames, labels, has_depth=has_depth)


def _folder_name(part: _Part, plan: Plan, sources: Sources) -> str:
    states = [
        (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns)
        for file in (*part.files, *sources.maps)
    ]
    how = plan.shaping(), plan.recipe.model_dump(include=SAMPLE_FIELDS), part.config.model_dump()
    return store.digest([part.name, states, how, sources.cross_area])


def _samples(part: _Part, plan: Plan) -> Iterator[tuple[Tensors, store.Spot]]:
    sampler, recipe, depth = sampler_of(plan.method), plan.recipe, None
    if sampler.NEEDS_DEPTH or (part.has_depth and recipe.dense):
        on_cpu = part.config.model_copy(update={"backend": "torch"})
        depth = DepthSource(on_cpu, Runtime(on_cpu), plan.settings.lens)
        if sampler.NEEDS_DEPTH and not depth.metric:
            raise ConfigError("training needs depth in metres; set depth.source to lidar")
    rng, count = np.random.default_rng([recipe.seed, zlib.crc32(part.name.encode())]), 0
    for frame, maps, origin, truth, region in part.frames(
        ["image", *(depth.sensors if depth else ())]
    ):
        lat, lon = np.radians(origin.to_lat_lon(*truth.xy))
        up = math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)
        spot = store.Spot(part.world, *(WGS84.a * each for each in up))
        for _ in range(recipe.repeats):
            seen = frame
            if rng.random() < recipe.degraded_share:
                seen = degraded_frame(frame, str(rng.choice(list(DEGRADATIONS))), rng)
            exercise = Exercise(
                seen, maps, origin, truth, region.centre if region else None, depth, rng
            )
            for sample in sampler.samples(exercise, plan.settings, recipe):
                count += 1
                yield sample, spot
    if not count and not part.one_of_many:
        raise InputError(
            f"{part.name} gives no sample; check that the map covers it, and its depth"
        )
