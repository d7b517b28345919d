"""generate.py [FOLDER]   Writes the dashboards, by default to dist/grafana.

It needs Grafana's Foundation SDK: pip install -r requirements.txt
"""

import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

import boards

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    for build in [boards.fabric, boards.switch, boards.link, boards.host]:
        board = build().build()
        text = JSONEncoder(sort_keys=True, indent=2).encode(board)
        (folder / f"{board.uid}.json").write_text(f"{text}\n")
