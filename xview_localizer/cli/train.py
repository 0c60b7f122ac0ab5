"""`xview train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from xview_localizer.cli.drives import Images, Settings, Topic, configure
from xview_localizer.cli.progress import bar, say
from xview_localizer.errors import ConfigError, InputError, XviewError
from xview_localizer.shipped import model_folder, recipe_file

Data = Annotated[
    list[Path],
    Argument(help="Bags, simulated drives, a KITTI or VIGOR folder, or a run's `samples`."),
]
Paths = list[Path] | None


def train(
    data: Data,
    method: Annotated[str, Option(help="loc2, rho or pidloc.")],
    out: Annotated[Path, Option(help="The run's folder. A run that is there already is resumed.")],
    recipe: Annotated[
        str | None,
        Option(help="A YAML file, or a shipped recipe's name. With no --model, the compact one."),
    ] = None,
    model: Annotated[str | None, Option(help="A bundle to start from, or `compact`.")] = None,
    maps: Annotated[Paths, Option("--map", help="The bags' map. May be repeated.")] = None,
    reference: Annotated[
        Paths, Option(help="Each bag's true poses. With none, `footprint` labels the bags.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="In place of the recipe's.")] = None,
    prepare_only: Annotated[bool, Option(help="Stop once the samples are written.")] = False,
    cross_area: Annotated[bool, Option(help="Train on VIGOR's cross-area cities.")] = False,
    settings: Settings = None,
    points_topic: Topic = None,
    image_topic: Images = None,
    depth_topic: Topic = None,
) -> None:
    """Train a method, from a pretrained backbone or from a bundle, and write a bundle."""
    try:
        from xview_localizer.matchers import learned_method
        from xview_localizer.training import loop, store
        from xview_localizer.training.plan import Plan
    except ModuleNotFoundError as error:
        raise XviewError(
            f"training needs {error.name}; run `pip install '.[learned,train]'` in the checkout"
        ) from error

    config = configure(
        settings, {"points": points_topic, "image": image_topic, "depth": depth_topic}
    )
    file = recipe_file(recipe or learned_method(method)) if recipe or not model else None
    start = model_folder(model, method, config.camera.panorama) if model else None
    plan = Plan.of(method, file, start, **({"steps": steps} if steps else {}))
    theirs = (out / "model").exists() and not (out / "checkpoint.pt").exists()
    if theirs or (start and start.resolve() == (out / "model").resolve()):
        raise ConfigError(f"--out would overwrite the model {out / 'model'}; name another folder")
    lesson = plan.lesson()  # now, so that a faulty recipe or backbone is told before the slow part
    if missing := [path for path in data if not path.exists()]:
        raise InputError(f"there is no bag or folder at {missing[0]}; check the path")
    data = list({path.resolve(): path for path in data}.values())
    folders = [path for path in data if store.holds(path)]
    if raw := [path for path in data if path not in folders]:
        from xview_localizer.training.prepare import Sources, prepare

        if (out / "samples").resolve() in map(Path.resolve, folders):
            raise ConfigError(f"new data would replace the samples in {out}; name another --out")
        sources = Sources(raw, reference or [], maps or [], config, cross_area)
        with bar("Preparing samples") as progress:
            prepare(plan, sources, out / "samples", progress)
        folders.append(out / "samples")
    samples, labels = store.gathered(folders, plan.shaping())
    if prepare_only:
        print(f"Prepared {len(samples)} samples. To train on them, give {folders[-1]} as the data.")
        return
    with bar("Training") as progress:
        if loop.train(plan, lesson, samples, labels, out, progress, say):
            print(f"See {out / 'curves.png'}, and use the result with --model {out / 'model'}")
