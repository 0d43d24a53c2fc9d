"""Data sets, MRPM, MLT-DAE, evaluation, export and backtest."""
