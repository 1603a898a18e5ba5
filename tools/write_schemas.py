"""Write schemas/ from the model and the routes. A test fails while it is out of date."""

from pathlib import Path

from gangline.api.openapi.document import openapi_text
from gangline.wire.schemas import schema_files

folder = Path(__file__).resolve().parent.parent / "schemas"
for old in folder.glob("*.avsc"):
    old.unlink()
for name, text in (schema_files() | {"openapi.json": openapi_text()}).items():
    (folder / name).write_text(text)
