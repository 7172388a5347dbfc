"""Copy a folder of Arrow files as raw columns, which `common/Columns.java` loads with no library and no parsing."""

import argparse
from pathlib import Path

import pyarrow as pa


def export(column: pa.ChunkedArray, path: Path) -> None:
    """Strings become their numbers in a dictionary, which is a text file beside them."""
    values = column.combine_chunks()
    if pa.types.is_string(values.type):
        encoded = values.dictionary_encode()
        Path(f"{path}.txt").write_text("".join(f"{text}\n" for text in encoded.dictionary.to_pylist()))
        values = encoded.indices
    values.to_numpy().tofile(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    for path in args.data.glob("*.arrow"):
        table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        for name in table.column_names:
            export(table[name], args.out / f"{path.stem}.{name}")


if __name__ == "__main__":
    main()
