"""The bundled examples. Each is the files NAME.*, of which NAME.md describes it."""

from importlib import resources
from pathlib import Path

from dmgpy.errors import InputError, Place, listing
from dmgpy.files.drafts import write_new, writing

_INPUTS = (".train", ".test", ".graph", ".lav", ".priors", ".cov", ".csv")


def descriptions() -> dict[str, str]:
    files = sorted(resources.files("dmgpy.examples").iterdir(), key=lambda file: file.name.partition(".")[0])
    return {file.name.removesuffix(".md"): file.read_text("utf-8") for file in files if file.name.endswith(".md")}


def copy_example(name: str, folder: Path) -> list[Path]:
    """Copy an example's inputs into `folder`. Nothing is written if a file there has other content."""
    if name not in descriptions():
        raise InputError(f"there is no example called {name}", f"Choose one of {listing(descriptions(), 30)}")
    files = resources.files("dmgpy.examples").iterdir()
    inputs = [file for file in files if file.name.startswith(f"{name}.") and file.name.endswith(_INPUTS)]
    contents = {folder / file.name: file.read_bytes() for file in inputs}
    with writing(folder):
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(
                    "the file exists and differs from the example's", "Name another folder", Place(str(path))
                )
        folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        write_new(path, content)
    return sorted(contents)
