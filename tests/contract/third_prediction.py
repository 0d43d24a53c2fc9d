"""Runs a module with one more entry in the table of predictions, and nothing else changed.

Usage: python -m tests.contract.third_prediction MODULE [ARGUMENT...]
"""

import runpy
import sys
from dataclasses import replace

from retainer.schemas.predictions import PREDICTIONS

if __name__ == "__main__":
    PREDICTIONS["renewal"] = replace(
        PREDICTIONS["upgrade"], network="MLT-DAE", title="Renewal", action="renew their handset"
    )
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
