"""Real-time churn and handset replacement alerts for mobile operators."""
