"""Writes first inputs for each parser into a folder, most of them from the tests' samples."""

import json
import lzma
import sys
from collections.abc import Iterator
from pathlib import Path

SAMPLES = Path(__file__).parent.parent / "tests/fixtures/formats"
TEXTS = {
    "numbers": ["1,234.5\n-3\n+2e-3", "\u22121.234,5\n1 234,5\n1'000\n007\n7.0"],
    "dates": [
        "1h\n2023-10-29T02:00+02:00\n2023-10-29T02:00+01:00\n2023-10-29T09:00Z",
        "15min\n31.01.2024 9:00\n01.02.2024 24:00:00\n2024-02-01 06:14:57.5",
        "1d\n1/31/2024 3:00 PM\n31 Jan 2024\nJan 31, 2024",
        "1mo\nJan 2024\n2024-03\n2024-Q2\n2024-W05",
    ],
    "table": [
        'Title\r\n\r\na,"b",c\r\n"x\ny",1.5,NA\r\n',
        "\ufeffsep=;\na;b\n1.234,5;'=x\nTotal;3",
    ],
}


def seeds() -> Iterator[tuple[str, bytes]]:
    for parser, texts in TEXTS.items():
        yield from ((parser, text.encode()) for text in texts)
    for path in sorted(SAMPLES.iterdir()):
        file = path.read_bytes()
        if path.suffix == ".npy":
            yield "npy", file[:128]
        elif path.suffix == ".mfz":
            end = 16 + int.from_bytes(file[12:16], "little")
            yield "mfz", file[:-4]
            yield "mfz", file[16:end] + b"\n" + lzma.decompress(file[end:-4])
        elif path.suffix == ".safetensors":
            arrays = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])
            metadata = arrays.pop("__metadata__")
            shapes = [" ".join(map(str, [name, *array["shape"]])) for name, array in arrays.items()]
            lines = [metadata["format"], metadata.get("header", ""), *shapes]
            yield from [("model", file), ("model", "\n".join(lines).encode())]
    tiny = b'{"shape":[2,1],"element":"uint8","ranks":[1,1],"step":0.5,"planes":1}\n'
    yield "mfz", tiny + b"\2" * 6


for number, (name, seed) in enumerate(seeds()):
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"seed-{number}").write_bytes(seed)
