"""What crosses a boundary: events, scores, alerts, settings and the models' contract."""
