"""How a model is trained. docs/training.md describes each field."""

from typing import Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from xview_localizer.config import Group


class Recipe(Group):
    settings: dict[str, Any] = Field(default_factory=dict)  # over the bundle's, or the paper's
    backbone: str = ""  # pretrained weights: a safetensors file, or a name on the model hub
    seed: NonNegativeInt = 0

    # These shape the samples.
    degraded_share: float = Field(default=0.0, ge=0, le=1)
    repeats: PositiveInt = 1  # samples from each frame, each with a prior of its own
    single_views: bool = False  # RHO: each view of a rig is a sample
    prior_m: PositiveFloat = 20.0  # RHO; the other methods' priors are among their settings
    prior_deg: float = Field(default=180.0, gt=0, le=180)  # likewise

    steps: PositiveInt = 1000
    batch: PositiveInt = 8  # of each process
    learning_rate: PositiveFloat = 2e-4
    weight_decay: NonNegativeFloat = 0.01
    train_backbone: bool = False
    only: tuple[str, ...] = ()  # if any, the beginnings of the names of the tensors that learn
    cache: bool = True  # keep a frozen backbone's features on disk
    losses: dict[str, NonNegativeFloat] = Field(default_factory=dict)  # weights other than 1
    dense: bool = True  # supervise every point that has a depth, beyond what the papers do
    rotations: int = Field(default=64, ge=8, le=720, multiple_of=4)  # RHO
    branches: str = Field(default="PIDS", pattern="^P?I?D?S?$", min_length=1)  # PIDLoc
    mixed_precision: bool = True
    validations: PositiveInt = 5
    calibrate: bool = True  # measure what a score is worth, on the held-out places
    half: bool = False  # store the weights in 16 bits
    licence: str = ""  # of the result


SAMPLE_FIELDS = {"seed", "degraded_share", "repeats", "single_views", "prior_m", "dense"}
