"""Pure alert logic: rules, caps and holdout. The clock is an argument."""
