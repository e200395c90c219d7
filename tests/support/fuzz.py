"""This script fuzzes one of sb2jvm's parsers with atheris. Any outcome but a result or a refusal is a bug.

    pip install atheris
    python tests/support/fuzz.py pickle -max_total_time=600

Keep a finding as tests/loading/findings/<target>/<name>, where test_findings.py replays it.
"""

import sys
import tempfile
from pathlib import Path

import atheris

MAX_SEED_BYTES = 60_000


def main(target, *flags):
    # atheris instruments imports for the whole run, since sb2jvm imports some modules only on first use.
    with atheris.instrument_imports(include=["sb2jvm", "pickle"]), tempfile.TemporaryDirectory() as folder:
        from fuzz_targets import attempt, seeds

        for index, seed in enumerate(seed for seed in set(seeds(target)) if len(seed) <= MAX_SEED_BYTES):
            Path(folder, str(index)).write_bytes(seed)
        limits = ["-timeout=10", "-rss_limit_mb=1500"]
        atheris.Setup([sys.argv[0], folder, *limits, *flags], lambda data: attempt(target, data))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
