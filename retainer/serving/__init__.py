"""The TensorFlow Serving client, the model repository and the built-in server."""
