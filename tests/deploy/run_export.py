"""Run by another TensorFlow: each pickled call through a v1 session, as the server makes it."""

import pickle
import sys
from pathlib import Path

import tensorflow as tf


def answer(folder, calls):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        defined = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def
        return {
            signature: session.run(
                {name: output.name for name, output in defined[signature].outputs.items()},
                {defined[signature].inputs[name].name: cells for name, cells in inputs.items()},
            )
            for signature, inputs in calls.items()
        }


path = Path(sys.argv[1])
answers = {
    folder: answer(folder, calls) for folder, calls in pickle.loads(path.read_bytes()).items()
}
path.write_bytes(pickle.dumps((tf.__version__, answers)))
