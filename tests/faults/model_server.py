"""`retainer serve`, slow while FOLDER/slow exists and answering NaN while FOLDER/nan does.

Usage: python -m tests.faults.model_server FOLDER PORT
"""

import sys
import time
from pathlib import Path

import numpy as np

from retainer.cli import main
from retainer.serving.saved_model import SavedModel

if __name__ == "__main__":
    folder, port = Path(sys.argv[1]), sys.argv[2]
    run = SavedModel.run

    def run_badly(self, signature_name, inputs):
        if (folder / "slow").exists():
            time.sleep(2.5)
        outputs = run(self, signature_name, inputs)
        if "probability" in outputs and (folder / "nan").exists():
            outputs["probability"][::2] = np.nan
        return outputs

    SavedModel.run = run_badly
    sys.argv[1:] = ["serve", "--port", port]
    main()
