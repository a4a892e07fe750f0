"""scikit-learn estimators, as thin layers over the public calls."""
