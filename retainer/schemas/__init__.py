"""What crosses a boundary: messages, the rules for values and the models' contract."""
