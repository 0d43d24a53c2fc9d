"""Score, decide and explain, given a predictor. Shared by worker, sweep and backtest."""
