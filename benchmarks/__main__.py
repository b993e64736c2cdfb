"""Prints one group's figures without asv: `python -m benchmarks races.lists.Slim`."""

import json
import sys
from pkgutil import resolve_name

if __name__ == "__main__":
    for name in sys.argv[1:] or sys.exit(__doc__):
        figures = resolve_name(f"benchmarks.{name}")().setup_cache()
        print(name, json.dumps(figures, indent=1, default=float), flush=True)
