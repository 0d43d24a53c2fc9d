"""`retainer backtest`: history replayed through the live models and rules, with no servers."""
