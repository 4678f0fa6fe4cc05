"""A run as it is stored: one folder under reports/."""
