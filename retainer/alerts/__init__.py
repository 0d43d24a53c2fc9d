"""All of deciding: rules, cooldowns, caps, holdout and reasons. The clock is an argument."""
