"""The bundled examples. Each is the files NAME.*, of which NAME.md describes it."""

from importlib import resources
from pathlib import Path

from dmgpy.errors import InputError, Place, listing
from dmgpy.files.drafts import replacing, writing

_INPUTS = (".train", ".test", ".graph", ".lav", ".priors", ".cov", ".csv")


def descriptions() -> dict[str, str]:
    files = sorted(resources.files("dmgpy.examples").iterdir(), key=lambda file: file.name.partition(".")[0])
    return {file.name.removesuffix(".md"): file.read_text("utf-8") for file in files if file.name.endswith(".md")}


def copy_example(name: str, folder: Path) -> list[Path]:
    """Copy an example's inputs into `folder`. Nothing is written if a file there has other content."""
    if name not in descriptions():
        raise InputError(f"there is no example called {name}", f"Choose one of {listing(descriptions(), 30)}")
    files = resources.files("dmgpy.examples").iterdir()
    own = {folder / f.name: f.read_bytes() for f in files if f.name.startswith(f"{name}.") and f.name.endswith(_INPUTS)}
    with writing(folder):
        for path, content in own.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(
                    "the file exists and differs from the example's", "Name another folder", Place(str(path))
                )
        folder.mkdir(parents=True, exist_ok=True)
    for path, content in own.items():
        with replacing(path) as file:
            file.write(content)
    return sorted(own)
