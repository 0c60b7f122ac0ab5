"""`xview model`."""

from pathlib import Path
from typing import Annotated

import typer

from xview_localizer.cli.progress import bar

app = typer.Typer(help="Prepare the weights of the learned methods.", no_args_is_help=True)


@app.command("import")
def import_(
    checkpoint: Annotated[Path, typer.Argument(help="A Loc², OrienterNet, RHO or SIBCL file.")],
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    variant: Annotated[
        str,
        typer.Option(
            help="For Loc², its published folder, if it has been moved: ori_noise10, "
            "ori_noise180, known_ori or unknown_ori. For RHO, `metric` if it was not trained with "
            "the release's merge."
        ),
    ] = "",
    backbone: Annotated[
        str,
        typer.Option(help="For Loc², DINOv2 ViT-L/14: a file, a folder or a Hugging Face name."),
    ] = "facebook/dinov2-large",
) -> None:
    """Turn a published checkpoint into a bundle. No code from the file is run."""
    from xview_localizer.matchers import import_checkpoint

    with bar(f"Importing {checkpoint.name}"):
        description = import_checkpoint(checkpoint, out, variant, backbone)
    print(f"Imported {description.origin}. Use it with --method {description.method} --model {out}")
    print(f"Licence: {description.licence}")
