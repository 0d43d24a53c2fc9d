"""Every setting, and how they are loaded."""
