"""Run the notebooks, save their outputs, and write the README's chart. Use an idle machine."""

import base64
import os
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parent
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
CHART = FOLDER.parent / "docs" / "fusion.png"


def execute(path: Path, **environment: str) -> Any:
    """The notebook with fresh outputs. An error or a warning in any cell raises."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    client.execute(env=os.environ | {"TQDM_DISABLE": "1"} | environment)
    for output in outputs(notebook):
        if output.get("name") == "stderr":  # it would also put this machine's paths in the file
            raise RuntimeError(f"{path.name} wrote to stderr:\n{output.text}")
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def outputs(notebook: Any, tag: str | None = None) -> list[Any]:
    cells = [c for c in notebook.cells if tag is None or tag in c.metadata.get("tags", [])]
    return [output for cell in cells for output in cell.get("outputs", [])]


def chart(notebook: Any) -> bytes | None:
    """The picture of the cell that is tagged for the README, if this notebook has it."""
    pictures = [output.get("data", {}).get("image/png") for output in outputs(notebook, "readme")]
    return next((base64.b64decode(picture) for picture in pictures if picture), None)


def main() -> None:
    for path in [Path(name) for name in sys.argv[1:]] or NOTEBOOKS:
        print(path.name, flush=True)
        notebook = execute(path)
        nbformat.write(notebook, path)
        if picture := chart(notebook):
            CHART.write_bytes(picture)


if __name__ == "__main__":
    main()
