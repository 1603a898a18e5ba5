"""Write schemas/*.avsc from the model. A test fails while they are out of date."""

from pathlib import Path

from gangline.wire.schemas import schema_files

folder = Path(__file__).resolve().parent.parent / "schemas"
for old in folder.glob("*.avsc"):
    old.unlink()
for name, text in schema_files().items():
    (folder / name).write_text(text)
