"""What the scores and alerts add up to: outcomes, drift and shadow comparison."""
