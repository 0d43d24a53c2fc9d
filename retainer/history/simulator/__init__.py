"""Simulated subscribers, from the hazard model that docs/simulator.md writes down."""

from retainer.history.simulator.run import MARKER, simulate, true_risk

__all__ = ["MARKER", "simulate", "true_risk"]
