"""The compact models and the recipes that come with the package."""

from pathlib import Path

from xview_localizer.errors import ConfigError

COMPACT = "compact"
_FOLDER = Path(__file__).with_name("models")


def model_folder(model: str, method: str, panorama: bool = False) -> Path:
    """A folder of the user's that is called `compact` comes first."""
    if model != COMPACT or Path(model).is_dir():
        return Path(model).expanduser()
    return compact_folder(method, panorama)


def compact_folder(method: str, panorama: bool = False) -> Path:
    for_panoramas = _FOLDER / f"{method}_panorama"
    return for_panoramas if panorama and for_panoramas.is_dir() else _FOLDER / method


def recipe_file(recipe: str) -> Path:
    shipped = {file.stem: file for file in (_FOLDER / "recipes").glob("*.yaml")}
    if not (file := shipped.get(recipe, Path(recipe).expanduser())).is_file():
        names = ", ".join(sorted(shipped))
        raise ConfigError(
            f"there is no recipe {recipe}; give --recipe a YAML file, or one of {names}"
        )
    return file
