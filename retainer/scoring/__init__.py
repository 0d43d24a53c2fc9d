"""Features to the model server, and scores back into the profiles."""
